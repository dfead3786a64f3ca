"""A case folder of `claude plugin eval` as a case: `prompt.md` or `case.yaml`, and its graders."""

import json
import posixpath
import re
import shlex
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from agent_eval.checks.js_regex import from_javascript
from agent_eval.config.folders import Fixtures
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import as_list, did_you_mean, with_json_literals
from agent_eval.repo.paths import folders_above
from agent_eval.repo.readers.document import Document
from agent_eval.repo.readers.file_text import decoded, within_limit
from agent_eval.repo.readers.yaml_reader import read_yaml
from agent_eval.repo.tree import Tree

MAIN_FILES = ("prompt.md", "case.yaml")

_OWN_KEY = re.compile(r"^(?:schema_version|execution)\s*:", re.MULTILINE)
_FRONTMATTER = re.compile(r"(\s*---[ \t]*\n(?:.*?\n)??)---[ \t]*(?:\n|\Z)", re.DOTALL)
_KEYS = (
    *("schema_version", "name", "description", "tags", "runs", "expected_outcome", "prompt", "graders"),
    *("allowed_tools", "scaffold_script", "add_dirs"),
    *("plugins", "model", "max_turns", "timeout_seconds"),  # The config's `agent` says these.
)
_NO_EQUIVALENT = ("append_system_prompt", "env", "history_file")
_GLOB = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/\n]*", "?": "[^/\n]"}
_BY_HAND = "Remove it, or write the case in a case file."


def main_file(tree: Tree, path: str) -> str | None:
    """The file that stands for the case whose folder holds `path`. A fixture may hold another case."""
    for folder in reversed(PurePosixPath(path).parents[:-1]):
        prompt, settings = (f"{folder}/{name}" for name in MAIN_FILES)
        has_settings = bool(tree.file(settings) and _OWN_KEY.search(tree.text(settings) or ""))
        if tree.file(prompt) and (has_settings or tree.under(f"{folder}/graders")):
            return prompt
        if has_settings:
            return settings
    return None


def case_files(tree: Tree, paths: Iterable[str]) -> list[str]:
    """With one file for each case folder, and without the notes and results that lie beside these."""
    found = {path: main_file(tree, path) for path in paths}
    around = tuple({f"{PurePosixPath(main).parents[1]}/" for main in found.values() if main})
    kept = (main or path for path, main in found.items() if main or not _is_aside(path, around))
    return list(dict.fromkeys(kept))


def _is_aside(path: str, folders: tuple[str, ...]) -> bool:
    is_data = path.lower().endswith((".yml", ".yaml", ".json", ".jsonl", ".ndjson", ".csv", ".tsv"))
    return path.startswith(folders) and (not is_data or "/results/" in path)


class _Part(NamedTuple):
    """The keys of the case or of one grader."""

    data: dict[str, Any]
    path: str
    line: int = 1

    def problem(self, cause: str, fix: str = _BY_HAND) -> FatalError:
        return FatalError(cause, fix=fix, path=self.path, line=self.line)

    def require_only(self, known: Collection[str]) -> None:
        for key in self.data:
            if key in _NO_EQUIVALENT and self.data[key]:
                raise self.problem(f"`{key}` has no equivalent.")
            if key not in (*known, *_NO_EQUIVALENT):
                raise self.problem(f"Unknown key `{key}`.", did_you_mean(key, known))

    def text(self, key: str) -> str:
        if not isinstance(value := self.data.get(key), str) or not value.strip():
            raise self.problem(f"`{key}` is missing, or is not text.", "Add it, in quotes.")
        return str(value)


def _read(tree: Tree, path: str) -> tuple[Document, str]:
    """The keys, and the body of a Markdown file."""
    text = decoded(path, within_limit(path, tree.read(path) or b""))
    front, is_markdown = _FRONTMATTER.match(text), path.lower().endswith(".md")
    keys, body = (front[1], text[front.end() :]) if front else ("", text)
    document = read_yaml(path, keys if is_markdown else text)
    if not isinstance(document.data, dict | None):
        raise document.problem((), "This is not a mapping.", "Write it as `key: value` lines.")
    return Document(path, document.data or {}, document.lines), body.strip() if is_markdown else ""


def _case_and_graders(tree: Tree, path: str) -> tuple[_Part, list[_Part]]:
    """What `prompt.md` says outranks `case.yaml`."""
    folder, data, graders = posixpath.dirname(path), dict[str, Any](), []
    for name in filter(tree.file, (f"{folder}/{name}" for name in reversed(MAIN_FILES))):
        document, body = _read(tree, name)
        own = dict(document.data)
        for group in ("execution", "context"):
            if isinstance(own.get(group), dict | None):
                own |= own.pop(group, None) or {}
        _Part(own, name).require_only(_KEYS)
        for index, item in enumerate(as_list(own.get("graders") or [])):
            line = document.line(("graders", index))
            graders.append(_Part(item if isinstance(item, dict) else {}, name, line))
        data |= own | ({"prompt": body} if body else {})
    for name in tree.under(f"{folder}/graders"):
        if name.lower().endswith(".md"):
            document, body = _read(tree, name)
            key = {"regex": "pattern", "llm": "criteria"}.get(str(document.data.get("type")))
            graders.append(_Part(({key: body} if key else {}) | document.data, name))
    return _Part(data, path), graders


def plugin_case(tree: Tree, path: str) -> Document:
    """A document in our own format."""
    case, graders = _case_and_graders(tree, path)
    folder, data = posixpath.dirname(path), case.data
    parents = folders_above(folder)
    plugins = (parent for parent in parents if tree.under(posixpath.join(parent, ".claude-plugin")))
    plugin = next(plugins, posixpath.dirname(parents[0]))
    for place in (folder, parents[0]):
        if tree.under(f"{place}/mocks"):
            raise case.problem(f"The mocks in `{place}/mocks` are not read.", "Write a case with `fakes`.")
    script = case.text("scaffold_script") if data.get("scaffold_script") else None
    fixtures, files = Fixtures(tree, folder, [folder]), dict[str, str]()
    for name in map(posixpath.normpath, map(str, filter(None, [*as_list(data.get("add_dirs")), script]))):
        if not (tree.file(place := posixpath.join(folder, name)) or tree.under(place)):
            raise case.problem(f"`{name}` is not in the case's folder.", "Write the path from there.")
        files |= fixtures.at(name)
    prefix = f"{posixpath.basename(plugin)}-" if plugin else ""
    ours = {
        "id": prefix + str(data.get("name") or posixpath.basename(folder)),
        "description": data.get("description") or data.get("expected_outcome"),
        "tags": data.get("tags"),
        "paths": plugin and [f"/{plugin}/"],
        "input": case.text("prompt").strip(),
        "allow": data.get("allowed_tools"),
        "files": files,
        "setup": script and _run_once(posixpath.normpath(script)),
        "checks": list(map(_check, graders)),
    }
    return Document(path, [{key: value for key, value in ours.items() if value}])


def _run_once(script: str) -> str:
    """The agent must not find the script: it may say what the case is about."""
    quoted = shlex.quote(f"./{script}")
    return f'script=$(cat {quoted}) && rm {quoted} && bash -c "$script"'


def _check(grader: _Part) -> dict[str, Any]:
    kind = grader.text("type")
    if kind not in _GRADERS:
        fix = _BY_HAND if kind == "baseline" else did_you_mean(kind, _GRADERS)
        raise grader.problem(f"The grader `{kind}` has no equivalent.", fix)
    read, keys = _GRADERS[kind]
    grader.require_only(("type", "name", "description", "weight", "arm", *keys))
    return read(grader) | ({"weight": grader.data["weight"]} if "weight" in grader.data else {})


def _file_named(grader: _Part, key: str) -> str | None:
    target = grader.data.get(key)
    return _Part(target, grader.path, grader.line).text("path") if isinstance(target, dict) else None


def _judged(grader: _Part) -> dict[str, Any]:
    file = _file_named(grader, "focus")
    return {"rubric": (f"Judge only the file `{file}`.\n" if file else "") + grader.text("criteria").strip()}


def _regex(grader: _Part) -> dict[str, Any]:
    pattern, flags = grader.text("pattern"), "".join(sorted({*str(grader.data.get("flags") or "")} - {"g"}))
    match, file = str(grader.data.get("match", "contains")), _file_named(grader, "target")
    target, count = grader.data.get("target", "last_message"), re.fullmatch(r"count:\s*(\d{1,9})", match)
    if not count and match not in ("contains", "not_contains"):
        raise grader.problem(
            f"`match` cannot be `{match}`.", "Write `contains`, `not_contains` or `count:N`."
        )
    if not count and {*flags} <= {*"ims"} and (file or target == "last_message"):
        try:
            # In a file, `^` and `$` would match at each line.
            ours = f"(?{flags}{'-m' if file and 'm' not in flags else ''}:{from_javascript(pattern)})"
        except ValueError as error:
            raise grader.problem(str(error), "Mend the pattern.") from None
        return ({"file": file} if file else {}) | {"regex" if match == "contains" else "not_regex": ours}
    if target not in ("last_message", "files"):
        raise grader.problem(f"This `regex` on `{file or target}` has no equivalent.")
    found = (
        f"[...output.matchAll(new RegExp({json.dumps(pattern)}, 'g{re.sub('[^a-z]', '', flags)}'))].length"
    )
    wanted = f"=== {int(count[1])}" if count else "> 0" if match == "contains" else "=== 0"
    return {"javascript": f"{found} {wanted}", "output": "files" if target == "files" else "answer"}


def _exists(grader: _Part) -> dict[str, Any]:
    """Only files that the agent created count."""
    parts = re.split(r"(\*\*/?|[*?])", posixpath.normpath(grader.text("path")))
    pattern = "".join(_GLOB.get(part) or re.escape(part) for part in parts)
    exists = str(grader.data.get("exists", "true")).lower()
    if exists not in ("true", "false"):
        raise grader.problem("`exists` is unclear.", "Write true or false.")
    code = f"new RegExp({json.dumps(f'^{pattern}$')}, 'm').test(output)"
    return {"javascript": code, "output": "files", "negated": exists == "false"}


def _is_call(call: _Part) -> str:
    test = f"call.name === {json.dumps(call.text('tool'))}"
    if call.data.get("input_match"):
        test += f" && new RegExp({json.dumps(call.text('input_match'))}).test(JSON.stringify(call.args))"
    return f"(call) => {test}"


def _used(grader: _Part) -> dict[str, Any]:
    least, most = with_json_literals([grader.data.get("min", 1), grader.data.get("max")])
    if type(least) is not int or not (most is None or (type(most) is int and least <= most)):
        fix = "Write whole numbers. For a tool that is never called, write `min: 0` and `max: 0`."
        raise grader.problem("No count of calls lies between `min` and `max`.", fix)
    if not grader.data.get("input_match") and (least, most) in ((1, None), (0, 0)):
        return {"tool_called" if least else "tool_not_called": grader.text("tool")}
    count = f"const count = context.toolCalls.filter({_is_call(grader)}).length"
    return {"javascript": f"{count}; count >= {least}" + ("" if most is None else f" && count <= {most}")}


def _order(grader: _Part) -> dict[str, Any]:
    named = (grader.data.get("before"), grader.data.get("after"))
    calls = (
        _Part(each if isinstance(each, dict) else {"tool": each}, grader.path, grader.line) for each in named
    )
    before, after = (f"context.toolCalls.findIndex({_is_call(call)})" for call in calls)
    return {"javascript": f"const before = {before}, after = {after}; before >= 0 && before < after"}


_GRADERS = {
    "regex": (_regex, ("pattern", "flags", "match", "target")),
    "tool_used": (_used, ("tool", "input_match", "min", "max")),
    "tool_order": (_order, ("before", "after")),
    "file_exists": (_exists, ("path", "exists")),
    "llm": (_judged, ("criteria", "focus")),
}
