"""All that is broken on one side, and the part of it that a change causes."""

import posixpath
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from agent_eval.config.settings import SuiteConfig
from agent_eval.core.finding import Finding
from agent_eval.plan.lint import budget, links, loading, names, settings
from agent_eval.plan.lint.files import Earlier, LintedFiles, Problem
from agent_eval.repo import renames
from agent_eval.repo.skills import split_skill
from agent_eval.repo.tree import Sides, Tree


def all_problems(tree: Tree, configs: Sequence[SuiteConfig]) -> list[Problem]:
    files = LintedFiles(tree, configs)
    found = [*_problems(files, tree.entries, lambda path: True), *budget.over_budget(files, None, ())]
    return sorted(found, key=_place)


def lint_findings(sides: Sides, configs: Sequence[SuiteConfig], changed: Collection[str]) -> list[Finding]:
    base, head = (LintedFiles(tree, configs) for tree in sides)
    origins = renames.origins(sides, changed)
    gone = {posixpath.basename(path) for path in changed if path not in sides.head.entries}
    links_changed = any(path in tree.links for path in changed for tree in sides)

    def concerns(path: str) -> bool:
        text = sides.head.text(path) or ""
        return links_changed or path in changed or "%20" in text or any(name in text for name in gone)

    def before(path: str) -> tuple[LintedFiles, str] | None:
        return base, origins.get(path, path)

    described = [
        path
        for path in changed
        if path.endswith(".md")
        and split_skill(sides.base.text(origins.get(path, path)) or "")[0].get("description")
    ]
    found = _problems(head, changed, concerns, before, described)
    # The `permissions` gate reports a settings file that does not parse.
    found = [problem for problem in found if problem.kind != "settings"]
    paths = {origins.get(problem.path, problem.path) for problem in found}
    old = Counter(
        _key(problem, problem.path)
        for problem in (_problems(base, paths, paths.__contains__) if found else ())
    )
    new = [*budget.over_budget(head, base, changed), *names.removed_names(head, base)]
    for problem in sorted(found, key=lambda problem: problem.path in changed):
        key = _key(problem, origins.get(problem.path, problem.path))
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


def _problems(
    files: LintedFiles,
    changed: Collection[str],
    concerns: Callable[[str], bool],
    before: Earlier = lambda path: None,
    described_before: Collection[str] = (),
) -> list[Problem]:
    found: tuple[Iterator[Problem], ...] = (
        loading.load_problems(files, described_before),
        loading.misplaced(files),
        loading.commented_descriptions(files),
        names.name_clashes(files, changed),
        names.forbidden_names(files, before),
        loading.dead_symlinks(files),
        budget.long_descriptions(files),
        budget.long_instructions(files),
        budget.long_skills(files),
        settings.windows_line_ends(files, changed),
        links.broken_links(files, concerns, before),
        settings.settings_problems(files, before),
    )
    # A file may be reached under several names.
    return list({(*_key(each, each.path), each.path): each for part in found for each in part}.values())


def _key(problem: Problem, path: str) -> tuple[str, ...]:
    return problem.kind, path if problem.of_file else "", problem.subject


def _place(problem: Problem) -> tuple[str, int]:
    return problem.path, problem.line or 0
