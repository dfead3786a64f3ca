"""How many calls `mutate` takes, and a seeded sample of the rules that keeps it within a number."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from random import Random

from agent_eval.authoring.confirmation import FAILS, PASSES
from agent_eval.authoring.mutate.exceptions import RULES_PER_CALL
from agent_eval.authoring.mutate.rule_files import RuleFile
from agent_eval.authoring.mutate.tester import FIRST_PASSES
from agent_eval.core.errors import FatalError
from agent_eval.core.text import count


def cost(rule_files: Sequence[RuleFile]) -> str:
    mutants = judge_calls = 0
    calls = FIRST_PASSES * len({case for rule_file in rule_files for case in rule_file.cases})
    for rule_file in rule_files:
        own = len(rule_file.rules) * rule_file.mutants_per_rule
        mutants += own
        calls += own * len(rule_file.cases)
        judge_calls += ceil(len(rule_file.rules) / RULES_PER_CALL) if rule_file.judged_suite else 0
    rules = count(sum(len(rule_file.rules) for rule_file in rule_files), "rule")
    judge = f" and {count(judge_calls, 'call')} for the judge's exceptions" if judge_calls else ""
    return (
        f"{rules} in {count(len(rule_files), 'file')}: {count(mutants, 'mutant')}. "
        f"If none is caught, that takes {count(calls, 'agent call')}{judge}. "
        f"A catch skips the other cases and takes at least {FAILS.needed} calls to confirm, "
        f"or {FAILS.needed - 1 + PASSES.needed - FIRST_PASSES} for a case's first."
    )


def sample(rule_files: Sequence[RuleFile], calls: int, seed: int) -> list[RuleFile]:
    """Each rule that fits the budget by itself is as likely as any other."""
    alone = [_calls([rule_file]) for rule_file in rule_files]
    if min(alone) > calls:
        cause = f"One rule may take {min(alone):,} agent calls, which is over `--max-calls`."
        raise FatalError(cause, fix="Raise it, or give the cases a `skill` or `paths`, so that fewer run.")
    order = [(n, rule) for n, each in enumerate(rule_files) if alone[n] <= calls for rule in each.rules]
    Random(seed).shuffle(order)
    too_many = bisect(
        range(len(order)), calls, key=lambda last: _calls([rule_files[n] for n, _ in order[: last + 1]])
    )
    chosen = set(order[:too_many])
    kept = [[rule for rule in each.rules if (n, rule) in chosen] for n, each in enumerate(rule_files)]
    return [replace(each, rules=rules) for each, rules in zip(rule_files, kept, strict=True) if rules]


def _calls(rule_files: Sequence[RuleFile]) -> int:
    """For one rule of each. At worst the last case catches each mutant, and always another case."""
    cases = {case for rule_file in rule_files for case in rule_file.cases}
    mutants = sum(each.mutants_per_rule for each in rule_files)
    on_mutants = sum(each.mutants_per_rule * (len(each.cases) + FAILS.needed) for each in rule_files)
    return on_mutants + FIRST_PASSES * len(cases) + (PASSES.needed - FIRST_PASSES) * min(len(cases), mutants)
