"""Keeps `mutate` within a number of agent calls, by a seeded sample of the rules."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from agent_eval.authoring.confirmation import FAILS, PASSES
from agent_eval.authoring.mutate.rule_files import RuleFile
from agent_eval.authoring.mutate.tester import FIRST_PASSES
from agent_eval.core.errors import FatalError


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
    kept = (
        replace(rule_file, rules=[rule for rule in rule_file.rules if (index, rule) in chosen])
        for index, rule_file in enumerate(rule_files)
    )
    return [rule_file for rule_file in kept if rule_file.rules]


def _calls(rule_files: Sequence[RuleFile]) -> int:
    """For one rule of each. At worst the last case catches each mutant, and always another case."""
    cases: set[tuple[str | None, str]] = set()
    mutants = on_mutants = 0
    for rule_file in rule_files:
        own = [(each.suite.name, entry.case.id) for each in rule_file.selections for entry in each.cases]
        cases.update(own)
        mutants += rule_file.mutants_per_rule
        on_mutants += rule_file.mutants_per_rule * (len(own) + FAILS.needed)
    return on_mutants + FIRST_PASSES * len(cases) + (PASSES.needed - FIRST_PASSES) * min(len(cases), mutants)
