"""Keeps `mutate` within a number of agent calls, by a seeded sample of the rules."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from agent_eval.authoring.confirmation import FAILS, PASSES
from agent_eval.authoring.mutate.rule_files import RuleFile
from agent_eval.authoring.mutate.tester import FIRST_PASSES
from agent_eval.core.errors import FatalError


def sample(rule_files: Sequence[RuleFile], calls: int, seed: int) -> list[RuleFile]:
    """Each rule is as likely as any other. A larger budget keeps the rules of a smaller one."""
    order = [(index, rule) for index, rule_file in enumerate(rule_files) for rule in rule_file.rules]
    Random(seed).shuffle(order)
    cases: set[tuple[str | None, str]] = set()
    chosen, mutants, on_mutants = set(), 0, 0
    for index, rule in order:
        own = [
            (each.suite.name, entry.case.id) for each in rule_files[index].selections for entry in each.cases
        ]
        cases.update(own)
        mutants += rule_files[index].mutants_per_rule
        # At worst the last case catches each mutant, and each time that is another case.
        on_mutants += rule_files[index].mutants_per_rule * (len(own) + FAILS.needed)
        on_original = FIRST_PASSES * len(cases) + (PASSES.needed - FIRST_PASSES) * min(len(cases), mutants)
        if (needed := on_mutants + on_original) > calls:
            break
        chosen.add((index, rule))
    if not chosen:
        cause = f"One rule may take {needed:,} agent calls, which is over `--max-calls`."
        raise FatalError(cause, fix="Raise it, or give the cases a `skill` or `paths`, so that fewer run.")
    kept = (
        replace(rule_file, rules=[rule for rule in rule_file.rules if (index, rule) in chosen])
        for index, rule_file in enumerate(rule_files)
    )
    return [rule_file for rule_file in kept if rule_file.rules]
