"""The names of skills, commands and subagents: forbidden, used twice, or gone and still in use."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from agent_eval.core.text import name as quoted
from agent_eval.plan.lint.files import Changed, Definition, LintedFiles, Problem

_BY_THE_FORMAT = re.compile(r"(?=.{1,64}\Z)[a-z0-9]+(-[a-z0-9]+)*")
_OTHER_COMMAND = re.compile(
    r"(?:^|/)(?:workflows|commands?|prompts)/([^/]+)\.(?:[cm]?js|ts|toml|prompt\.md)$"
)
_OF_THE_PAST = re.compile(
    r"(?i)\b(former\w*|deprecated|removed|replace[sd]|renamed|legacy|previously|no longer|old|was)\b|旧|廃止"
)


def forbidden_names(files: LintedFiles, changed: Changed) -> Iterator[Problem]:
    """A program that is known to take any name overrules the format, unless a strict one loads it too."""
    known = {files.real(each.path) for each in files.definitions if each.program}
    for each in files.definitions:
        path, name = files.real(each.path), files.header(each.path).get("name")
        is_strict = each.loading.names_by_format if each.program else path not in known
        if each.kind != "skill" or not is_strict or not isinstance(name, str) or files.is_given(each.path):
            continue
        if name and not _BY_THE_FORMAT.fullmatch(name):
            demand = "at most 64 lower-case letters, digits and single inner hyphens"
        elif name and name != each.default_name and _needs_its_folders_name(each, path, changed):
            demand = f"the name of its folder, {quoted(each.default_name)}"
        else:
            continue
        cause = (
            f"The name is {quoted(name)}, and the Agent Skills format demands {demand}. "
            "Programs that enforce the format, such as VS Code, leave this skill out."
        )
        line = files.line_with(path, "name:")
        yield Problem("skill-name", path, line, cause, "Give the skill and its folder one such name.")


def _needs_its_folders_name(each: Definition, path: str, changed: Changed) -> bool:
    """Outside a program's own folder, an installer may rename the folder. So only a new difference counts."""
    if each.program or re.search(r"(^|/)\.\w+/skills/", each.path):
        return bool(each.default_name)
    base, old = changed.base, changed.on_base(path)
    return bool(base and base.header(old).get("name") == posixpath.basename(posixpath.dirname(old)))


def removed_names(files: LintedFiles, base: LintedFiles) -> Iterator[Problem]:
    left = {name for each in files.definitions for name in _names(files, each)}
    defined = {each.path for each in files.definitions}
    # A file that is still there, and only no longer loads, has a finding of its own.
    kept = (each for each in base.definitions if each.path not in defined and files.tree.file(each.path))
    left |= {name for each in kept for name in _names(base, each)}
    gone = {name: each for each in base.definitions for name in _names(base, each) if name not in left}
    if not gone:
        return
    others = set(_other_commands(files))
    gone = {name: each for name, each in gone.items() if name.removeprefix(each.prefix) not in others}
    # A subagent may live on as a prompt file of the same name.
    stems = {part.partition(".")[0] for path in files.names for part in path.split("/")}
    for path in files.documents:
        text, reported = files.tree.text(path) or "", set()
        for name, each in gone.items():
            if name not in text or each.path in reported or not files.is_pointed_to(path):
                continue
            use = _use_of(name, each, is_distinct=bool(re.search("[-:]", name)) and name not in stems)
            for number, line in enumerate(text.split("\n"), 1):
                if name in line and use.search(line) and not _OF_THE_PAST.search(line):
                    reported.add(each.path)
                    cause = f"This names the {each.kind} {quoted(name)}, which the change removes or renames."
                    yield Problem(
                        "removed-name", path, number, cause, "Update this text, or restore it.", name
                    )
                    break


def _other_commands(files: LintedFiles) -> Iterator[str]:
    """A workflow, or another program's command, is called in the same way."""
    for path in files.names:
        if found := _OTHER_COMMAND.search(path):
            yield found[1]
            yield from re.findall(r"\bname: *[\"']([\w:-]+)", files.tree.text(path) or "")[:1]


def _names(files: LintedFiles, each: Definition) -> list[str]:
    header = files.header(each.path)
    if each.kind == "subagent" and not header:
        return []
    own = [name for name in (each.default_name, header.get("name")) if name and isinstance(name, str)]
    own = own[-1:] if each.kind == "subagent" else own
    return [*(each.prefix + name for name in own), *own]


def _use_of(name: str, each: Definition, *, is_distinct: bool) -> re.Pattern[str]:
    """A name such as `review` is also a plain word, and counts only where it is marked as a name."""
    word = rf"{re.escape(name)}(?![\w/-]|[.:]\w)"
    kind = "(?:sub)?agent" if each.kind == "subagent" else "(?:skill|command)"
    forms = [
        rf"[`*\"']{word}[`*\"']+ (?:{kind}\b|スキル|コマンド)",
        rf"\b{kind}(?:s|_type)?(?: *[:=(] *[\[`\"']*| [`\"']){word}",
        *([rf"(?<![\w/.~}}>)*:$-])(?<!GET )(?<!POST )/{word}"] if each.kind != "subagent" else []),
    ]
    if is_distinct:
        forms += (rf"(?<![\w/.:-])(?:[`$]|\*\*|see |Task ){word}", rf"(?<![\w/.:-]){word} {kind}\b")
    if is_distinct and ":" in name:
        forms.append(rf"(?<![\w/.:-]){word}")
    return re.compile("|".join(forms), re.ASCII | re.IGNORECASE)


def name_clashes(files: LintedFiles, changed: Changed) -> Iterator[Problem]:
    holders: dict[tuple[str, bool, str], dict[str, Definition]] = defaultdict(dict)
    for each in files.definitions:
        own = files.header(each.path).get("name") if each.kind != "command" else None
        if own or each.kind != "subagent" or each.in_plugin:
            # A skill that is also called by its folder hides a command of the same name.
            by_folder = [each.default_name] if each.kind == "skill" and each.loading.calls_by_folder else []
            for name in (str(own or each.default_name), *by_folder):
                holders[each.scope, each.kind == "subagent", name][files.real(each.path)] = each
    reported: set[str] = set()
    for (_, _, name), found in holders.items():
        first, *others = sorted(found, key=lambda path: (path in changed.paths, path))
        for path in (path for path in others if path not in reported):
            reported.add(path)
            cause = (
                f"The {found[first].kind} in {quoted(first)} is also called {quoted(name)}, "
                "so that name reaches only one of them."
            )
            yield Problem("name-clash", path, None, cause, "Rename one of them.", name, of_file=False)
