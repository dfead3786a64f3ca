"""Skills, commands and subagents that do not load. The rules are those seen in the programs themselves."""

import json
import posixpath
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

import yaml

from agent_eval.agents.programs.facts import Loading
from agent_eval.agents.registry import FACTS, INSTRUCTIONS
from agent_eval.core.text import name as quoted
from agent_eval.plan.lint.files import Changed, Definition, LintedFiles, Problem
from agent_eval.repo.skills import SKILL_FILE, skill_file_at, yaml_mapping

_FRONTMATTER = re.compile(r"---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)
_KEY = r"(?:name|description|allowed-tools|tools|argument-hint|model|globs|alwaysApply|applyTo|paths):"
_MEANT_AS_FRONTMATTER = re.compile(rf"\s*(?:<!--.*?-->\s*)?(?:-+\s*\n\s*[\w-]+:|{_KEY})", re.DOTALL)
# Claude Code and Codex put such a value in quotes, and try again.
_LOOSE_VALUE = re.compile(r"^([\w-]+:)[ \t]+(?=.*(?:[][{}*&#!|>%@`]|: ))(.+)$", re.MULTILINE)
# `# Note` and `# linter: off` are meant as comments, and so is one after two spaces.
_NO_COMMENT = re.compile(r" (#(?! [A-Z]| [\w-]+:| yamllint).+)")
_FLAT_FOLDERS = [
    re.escape(f"{program.folder}/skills")
    for program in FACTS.values()
    if not program.loading.finds_nested_skills
]
_ONE_LEVEL = re.compile(rf"((?:.*/)?(?:{'|'.join(_FLAT_FOLDERS)}))/[^/]+/.+/SKILL\.md")
_PUT_ASIDE = re.compile(r"/skills/(?:[._]|archive|deprecated|disabled|draft)", re.IGNORECASE)


def load_problems(files: LintedFiles, changed: Changed) -> Iterator[Problem]:
    reported: set[str] = set()
    for each in files.definitions:
        path = files.real(each.path)
        before = changed.base.header(changed.on_base(path)) if changed.base and path in changed.paths else {}
        if path not in reported and (why := _why_unusable(files, each, bool(before.get("description")))):
            reported.add(path)
            yield Problem("frontmatter", path, 1, f"{why[0]}, so {_effect(each)}.", why[1])
    defined = {files.real(each.path) for each in files.definitions}
    for name in files.names:
        is_rule = name.endswith((".md", ".mdc")) and re.search(r"(^|/)\.\w+/", name)
        if is_rule and files.real(name) not in defined and not skill_file_at(files.tree, name):
            text = _text(files, name)
            if _MEANT_AS_FRONTMATTER.match(text) and (why := _fence_fault(text)):
                yield Problem("frontmatter", files.real(name), 1, f"{why[0]}, so it has no effect.", why[1])


def _text(files: LintedFiles, path: str) -> str:
    return re.sub(r"\r\n?", "\n", files.tree.text(path) or "")


def _frontmatter(text: str) -> str:
    found = _FRONTMATTER.match(text)
    return (found[1] or "") if found else ""


def _effect(each: Definition) -> str:
    if each.program is None:
        return "agents cannot offer this skill by its description"
    is_dropped = {"skill": each.in_plugin, "subagent": not each.in_plugin, "command": False}[each.kind]
    if is_dropped or not each.loading.describes_by_first_line:
        return f"{each.program.title} does not offer this {each.kind} to the model"
    return f"{each.program.title} lists this {each.kind} without its description"


def _why_unusable(files: LintedFiles, each: Definition, was_described: bool) -> tuple[str, str] | None:
    """The cause and the fix."""
    content, text = files.tree.read(each.path) or b"", _text(files, each.path)
    rules = each.loading
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        return None if rules.reads_utf16 else ("The file is saved as UTF-16", "Save it as UTF-8.")
    if rules.needs_plain_utf8 and text.encode() != re.sub(rb"\r\n?", b"\n", content):
        return "The file has a byte order mark, or is not UTF-8", "Save it as UTF-8, without that mark."
    needs_description = each.kind == "skill" and (each.in_plugin or not rules.describes_by_first_line)
    if not (needs_description or was_described or _MEANT_AS_FRONTMATTER.match(text)):
        return None
    if fault := _fence_fault(text):
        return fault
    if rules.needs_yaml and not _parses(_frontmatter(text), rules):
        fix = "Put each value that has a colon or a quote in quotes, and indent its further lines."
        return "The frontmatter is not valid YAML", fix
    header = files.header(each.path)
    is_own_subagent = each.kind == "subagent" and not each.in_plugin
    is_mistyped = each.kind == "skill" and not isinstance(header.get("description", ""), str)
    needed = {
        "description": needs_description
        or is_mistyped
        or is_own_subagent
        or (was_described and each.kind != "command"),
        "name": is_own_subagent or rules.needs_name,
    }
    for key in filter(needed.get, needed):
        if not header.get(key) or (rules.needs_yaml and not isinstance(header[key], str)):
            return f"The frontmatter has no text under `{key}`", f"Add `{key}:`, with its text in quotes."
    if rules.longest_name and len(header.get("name", "")) > rules.longest_name:
        return f"The name has more than {rules.longest_name} characters", "Shorten it."
    return None


def _fence_fault(text: str) -> tuple[str, str] | None:
    if _FRONTMATTER.match(text):
        return None
    if re.match(r"---[ \t]*\n", text):
        return "The frontmatter is not closed", "End it with a line of `---`."
    return "The file does not start with `---`", "Put the frontmatter first, between two lines of `---`."


def _parses(header: str, rules: Loading) -> bool:
    repairs_more = rules.repairs_tabs_and_blocks

    def in_quotes(line: re.Match[str]) -> str:
        value = line[2].strip()
        is_block = not repairs_more and re.fullmatch(r"[|>][-+\d]*", value)
        is_quoted = value[0] == value[-1] in "\"'"
        return line[0] if is_block or is_quoted else f"{line[1]} {json.dumps(value, ensure_ascii=False)}"

    repaired = _LOOSE_VALUE.sub(in_quotes, header.replace("\t", "  ") if repairs_more else header)
    tried = (header, repaired) if rules.repairs_values else (header,)
    return not header.strip() or any(yaml_mapping(source) is not None for source in tried)


def commented_descriptions(files: LintedFiles) -> Iterator[Problem]:
    for path in dict.fromkeys(files.real(each.path) for each in files.definitions):
        header = _frontmatter(_text(files, path))
        # Where it is not valid YAML, programs take the whole line or nothing.
        if " #" not in header or yaml_mapping(header) is None:
            continue
        mapping: Any = yaml.compose(header, yaml.CBaseLoader)
        for key, value in mapping.value:
            is_plain = isinstance(value.value, str) and not value.style
            lost = _NO_COMMENT.match(header, value.end_mark.index)
            if key.value in ("description", "when_to_use") and is_plain and lost:
                cause = f"In YAML, ` #` starts a comment, so `{key.value}` loses {quoted(lost[1])}."
                line = value.end_mark.line + 2
                yield Problem("description-comment", path, line, cause, "Put the whole text in quotes.")


def misplaced(files: LintedFiles) -> Iterator[Problem]:
    """Files that are meant for an agent, under a name where it does not look."""
    offered = {
        files.real(d.path) for d in files.definitions if d.program and not _ONE_LEVEL.fullmatch(d.path)
    }
    for name in files.tree.names:
        if (
            name.lower().endswith(".md")
            and files.counts(name)
            and (why := _why_not_found(files, name, offered))
        ):
            yield Problem("file-name", files.real(name), None, *why)


def _why_not_found(files: LintedFiles, name: str, offered: set[str]) -> tuple[str, str] | None:
    path = PurePosixPath(name)
    if right := _right_case(files, path):
        cause = f"On Linux, agents read only {quoted(right)}, in exactly that letter case."
        return cause, "Rename it with `git mv`."
    if (deep := _ONE_LEVEL.fullmatch(name)) and files.real(name) not in offered:
        if not skill_file_at(files.tree, str(path.parent)) and not _PUT_ASIDE.search(name):
            cause = f"This skill does not load: skills are looked for only directly in {quoted(deep[1])}."
            return cause, "Move its folder there, or link to it."
    elif _is_stray_skill(files, path):
        cause = f"This skill does not load: it has to be a folder with a `{SKILL_FILE}`."
        folder = path.with_suffix("") if path.parent.name == "skills" else path.parent
        return cause, f"Move it to {quoted(f'{folder}/{SKILL_FILE}')}."
    return None


def _right_case(files: LintedFiles, path: PurePosixPath) -> str | None:
    usual = f"{path.stem.upper()}.md"
    if path.name == usual or files.tree.file(str(path.with_name(usual))):
        return None
    if usual == SKILL_FILE:
        in_skills = path.parent.parent.name.lower().endswith("skills")
        return usual if in_skills and not skill_file_at(files.tree, str(path)) else None
    return usual if usual in INSTRUCTIONS and len(path.parts) == 1 else None


def _is_stray_skill(files: LintedFiles, path: PurePosixPath) -> bool:
    in_skills = "skills" in (path.parent.name, path.parent.parent.name)
    if not in_skills or not files.catalogue.reader(str(path)) or skill_file_at(files.tree, str(path)):
        return False
    header = files.header(str(path))
    return {"name", "description"} <= header.keys() and not _PUT_ASIDE.search(f"/{path}")


def dead_symlinks(files: LintedFiles) -> Iterator[Problem]:
    for name in files.tree.links:
        is_agents = files.catalogue.reader(name) or files.catalogue.reader(f"{name}/_")
        if is_agents and files.counts(name) and posixpath.basename(name) != ".env" and files.lacks(name):
            cause = f"This symlink leads to {quoted(files.tree.links[name])}, which does not exist."
            yield Problem("missing-file", name, None, cause, "Correct or remove the link.")
