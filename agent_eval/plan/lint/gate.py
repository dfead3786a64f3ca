"""All that is broken on one side, and the part of it that a change causes."""

from collections import Counter
from collections.abc import Collection, Sequence

from agent_eval.config.settings import SuiteConfig
from agent_eval.core.finding import Finding
from agent_eval.plan.lint import budget, links, loading, names, scripts, settings
from agent_eval.plan.lint.files import Changed, LintedFiles, Problem
from agent_eval.repo import renames
from agent_eval.repo.tree import Sides, Tree


def all_problems(tree: Tree, configs: Sequence[SuiteConfig]) -> list[Problem]:
    files, everything = LintedFiles(tree, configs), Changed(tree.entries)
    return sorted([*_problems(files, everything), *budget.over_budget(files, everything)], key=_place)


def lint_findings(sides: Sides, configs: Sequence[SuiteConfig], paths: Collection[str]) -> list[Finding]:
    base, head = (LintedFiles(tree, configs) for tree in sides)
    changed = Changed(paths, base, renames.origins(sides, paths))
    # The `permissions` gate reports a settings file that does not parse.
    found = [problem for problem in _problems(head, changed) if problem.kind != "settings"]
    on_base = _problems(base, Changed({changed.on_base(each.path) for each in found})) if found else []
    old = Counter(_key(problem, problem.path) for problem in on_base)
    new = [*budget.over_budget(head, changed), *names.removed_names(head, base)]
    for problem in sorted(found, key=lambda problem: problem.path in paths):
        key = _key(problem, changed.on_base(problem.path))
        old[key] -= 1
        if old[key] < 0:
            new.append(problem)
    return [
        Finding(
            gate="lint",
            kind=each.kind,
            message=each.cause,
            fix=each.fix,
            path=each.path,
            line=each.line,
            acceptable=True,
        )
        for each in sorted(new, key=_place)
    ]


def _problems(files: LintedFiles, changed: Changed) -> list[Problem]:
    found = [
        *loading.load_problems(files, changed),
        *loading.misplaced(files),
        *loading.commented_descriptions(files),
        *names.name_clashes(files, changed),
        *names.forbidden_names(files, changed),
        *loading.dead_symlinks(files),
        *budget.long_descriptions(files),
        *budget.long_instructions(files),
        *budget.long_skills(files),
        *scripts.windows_line_ends(files, changed),
        *links.broken_links(files, changed),
        *settings.settings_problems(files, changed),
    ]
    # A file may be reached under several names.
    return list({(*_key(each, each.path), each.path): each for each in found}.values())


def _key(problem: Problem, path: str) -> tuple[str, ...]:
    return problem.kind, path if problem.of_file else "", problem.subject


def _place(problem: Problem) -> tuple[str, int]:
    return problem.path, problem.line or 0
