"""A skill's `evals/evals.json` and trigger sets as cases."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from agent_eval.config.cases import id_from
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import as_list, closest, with_json_literals
from agent_eval.repo.readers.document import Document, Location
from agent_eval.repo.skills import Skill, find_skills, skill_at
from agent_eval.repo.tree import Tree

_LISTS = ("evals", "queries", "tests", "cases", "test_cases", "scenarios", "evaluations")
_CHECK_LISTS = (
    *("expectations", "assertions", "judge", "checks", "criteria", "success_criteria", "rubric"),
    *("expected_behavior", "expected_behaviors", "expected_behaviour", "expected_behaviours"),
)
_LITERAL_LISTS = {"must_contain": "contains", "must_not_contain": "not_contains"}
# Each is read as the key on its right, unless the eval has that too.
_SPELLINGS = {
    **dict.fromkeys(("input", "user_prompt", "user_input", "user_message", "question", "task"), "prompt"),
    **dict.fromkeys(
        ("expected", "expected_outcome", "expected_result", "expected_response"), "expected_output"
    ),
    **dict.fromkeys(("should_contain", "must_include", "expected_contains"), "must_contain"),
    **dict.fromkeys(("should_not_contain", "must_not_include"), "must_not_contain"),
    "input_files": "files",
}
_FIXTURES = ("fixture", "fixtures", "fixture_dir", "fixture_path")
_SETUP = ("setup", "setup_script", "setup_command", "setup_commands")
_AS_IN_A_CASE = ("tags", "critical", "trials", "known_failing", "allow", "fakes", "replies")
_READ = (
    *("id", "name", "prompt", "query", "expected_output", "files", "should_trigger"),
    *_CHECK_LISTS,
    *_LITERAL_LISTS,
    *_AS_IN_A_CASE,
    *("workspace", *_FIXTURES),
    *_SETUP,
)
_PROSE = ("text", "description", "assertion", "criterion", "check")
_LABELS = ("id", "name", "type", "kind", "category", "notes", "weight")
# The format is open, and most other keys are notes. These would change what is asked or checked.
NO_NOTE = re.compile(
    r"expect|assert|check|must|should|forbid|criteri|rubric|contain|grader|anti.?pattern|^(pass|fail)_"
    r"|setup|turns|messages|conversation|history|system.?prompt|input.?files|fixture",
    re.IGNORECASE,
)
# With such a `type`, the text is what to look for. A judge would read it as a criterion.
_LITERAL_TYPE = re.compile(r"contain|include|regex|match|equal|starts|ends", re.IGNORECASE)
# `setup` is as often a description: "A repository with two branches."
_COMMAND = re.compile(r"(?!(a|an|the|no|none|user)\b)([a-z./(\[#$]|[A-Z_]+=)")


class SkillPlace(NamedTuple):
    name: str | None
    fixtures: Callable[[str], Mapping[str, str]]
    """The files at a path from the skill's root, by such paths. Raises FatalError if there are none."""
    folder: Callable[[str], str | None]
    """The folder at such a path, as a path from the repository's root."""
    plugins: Sequence[str] = ()


def entries(data: Any) -> tuple[Location, list[Any]] | None:
    """The evals and their place, if the file is of this format."""
    if isinstance(data, dict):
        key = next((key for key in _LISTS if isinstance(data.get(key), list)), None)
        if key and (key == "evals" or entries(data[key])):
            return (key,), data[key]
        if "prompt" in data and isinstance(data.get("judge"), list):
            return (), [data]  # One scenario of AXIS.
    elif isinstance(data, list) and data and isinstance(data[0], dict):
        keys = _respelt(data[0]).keys()
        is_asked = "input" not in data[0] and not keys.isdisjoint(("prompt", "query"))
        if is_asked and not keys.isdisjoint(
            ("should_trigger", "expected_output", *_CHECK_LISTS, *_LITERAL_LISTS)
        ):
            return (), data
    return None


def _respelt(entry: Any) -> Any:
    """With skill-creator's spelling of each key that has others, such as `shouldTrigger`."""
    if not isinstance(entry, dict):
        return entry
    found: dict[str, Any] = {}
    for key, value in entry.items():
        plain = re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", key).lower()
        usual = _SPELLINGS.get(plain, plain)
        is_taken = usual in entry or usual in found or (usual == "prompt" and "query" in entry)
        found[usual if usual in _READ and not is_taken else key] = value
    return found


def note_keys(listed: list[Any]) -> list[str]:
    """The evals' keys that have no effect."""
    keys = (key for entry in map(_respelt, listed) if isinstance(entry, dict) for key in entry if entry[key])
    return list(dict.fromkeys(key for key in keys if key not in _READ))


def named_skill(data: Any) -> str | None:
    name = (data.get("skill_name") or data.get("skill")) if isinstance(data, dict) else None
    return str(name) if isinstance(name, str) else None


def skill_cases(document: Document, skill: SkillPlace, refuse: Callable[[FatalError], None]) -> Document:
    """A document in our own format. `refuse` gets each part that has no place in it, and may raise."""
    found = entries(document.data)
    assert found
    at, listed = found
    if at:
        for key in document.data:
            if (key,) != at and document.data[key] and (NO_NOTE.search(key) or "trigger" in key):
                refuse(_not_read(document, (key,)))
    cases: list[dict[str, Any]] = []
    lines: dict[Location, int] = {}
    for index, entry in enumerate(listed):
        try:
            case = _Eval(document, (*at, index), _respelt(entry), skill, refuse).case()
        except FatalError as problem:
            refuse(problem)
            continue
        lines[len(cases),] = document.line((*at, index))
        cases.append(case)
    return Document(document.path, cases, lines)


def _not_read(document: Document, location: Location) -> FatalError:
    cause = f"`{location[-1]}` is not part of the format, so it would have no effect."
    return document.problem(location, cause, "Say it in `prompt` or `expectations`, or call it `notes`.")


class _Eval(NamedTuple):
    document: Document
    at: Location
    entry: Any
    skill: SkillPlace
    refuse: Callable[[FatalError], None]

    def case(self) -> dict[str, Any]:
        if not isinstance(self.entry, dict):
            raise self._problem((), "An eval must be an object.", "Give it `prompt` and `expectations`.")
        for key in (key for key in self.entry if key not in _READ and self.entry[key]):
            if NO_NOTE.search(key) or closest(key.lower(), _READ, cutoff=0.85):
                self.refuse(_not_read(self.document, (*self.at, key)))
        prompt = self._text("prompt") or self._text("query")
        if not prompt:
            raise self._problem((), "The eval has no `prompt` or `query`.", "Add one.")
        files, checks = self._files(), self._checks()
        workspace = self._workspace(files)
        unnamed = [path for path in files if path not in prompt]
        setup = self._setup(files)
        about = (self._text("name"), self._has_criteria() and self._text("expected_output"))
        case = {
            "id": self._id(prompt),
            "description": ": ".join(text for text in about if text),
            "skill": self.skill.name,
            **{key: self.entry.get(key) for key in _AS_IN_A_CASE},
            "input": f"{prompt}\n\nInput files: {', '.join(unnamed)}" if unnamed else prompt,
            "workspace": workspace,
            "files": files,
            "setup": setup,
            "checks": checks,
        }
        return {key: value for key, value in case.items() if value}

    def _id(self, prompt: str) -> str:
        """Each skill numbers its evals from 1, and so does each of its trigger sets."""
        if "prompt" not in self.entry:
            own = f"trigger-{id_from(prompt)}"
        else:
            own = self._text("id") or self._text("name") or id_from(prompt)
        return f"{self.skill.name}-{own}" if self.skill.name else own

    def _has_criteria(self) -> bool:
        return any(map(self._criteria, _CHECK_LISTS))

    def _criteria(self, key: str) -> list[Any]:
        """A `judge` that is no list names a model."""
        return self._list(key) if key != "judge" or isinstance(self.entry.get(key), list) else []

    def _checks(self) -> list[dict[str, Any]]:
        checks = [self._trigger()] if "should_trigger" in self.entry else []
        checks += [{check: self._list(key)} for key, check in _LITERAL_LISTS.items() if self._list(key)]
        for key in _CHECK_LISTS:
            for index, item in enumerate(self._criteria(key)):
                if criterion := _prose(item):
                    weight = item.get("weight") if isinstance(item, dict) else None
                    checks.append(
                        {"rubric": criterion} | ({"weight": with_json_literals(weight)} if weight else {})
                    )
                else:
                    cause = f"Item {index + 1} of `{key}` is not a sentence for a judge."
                    self.refuse(
                        self._problem((key, index), cause, 'Write it as one, such as "Does not say X."')
                    )
        if not self._has_criteria() and (expected := self._text("expected_output")):
            checks.append({"rubric": f"The result fits this description: {expected}"})
        if not checks:
            fix = "Add `expectations`, `expected_output` or `should_trigger`."
            raise self._problem((), "The eval has no check, so it could never fail.", fix)
        return checks

    def _trigger(self) -> dict[str, Any]:
        said = str(self.entry["should_trigger"]).lower()
        if said not in ("true", "false"):
            raise self._problem(("should_trigger",), "`should_trigger` is unclear.", "Write true or false.")
        if not self.skill.name:
            cause = "Nothing says which skill is to trigger."
            raise self._problem((), cause, "Move the file into that skill's folder.")
        check = {"skill_used" if said == "true" else "skill_not_used": self.skill.name}
        return {**check, "plugin": list(self.skill.plugins)} if self.skill.plugins else check

    def _files(self) -> dict[str, str]:
        files: dict[str, str] = {}
        for index, item in enumerate(self._list("files")):
            if (
                isinstance(item, dict)
                and item.keys() == {"path", "content"}
                and isinstance(item["path"], str)
            ):
                files[item["path"]] = item["content"]
                continue
            with self._path("files", index, item) as path:
                files |= self.skill.fixtures(path)
        return files

    def _workspace(self, files: dict[str, str]) -> str | None:
        """A fixture that is a folder is the project. Any other is added to `files`."""
        # `workspace` can also be a note on where results go.
        named = self.entry.get("workspace")
        workspace = self.skill.folder(posixpath.normpath(named)) if isinstance(named, str) and named else None
        for key in _FIXTURES:
            for index, item in enumerate(self._list(key)):
                with self._path(key, index, item) as path:
                    folder = self.skill.folder(path) or self.skill.folder(f"fixtures/{path}")
                    if folder and workspace:
                        raise FatalError(
                            "The eval has two folders as its project.", fix="List one in `files`."
                        )
                    workspace = folder or workspace
                    if not folder:
                        files |= self.skill.fixtures(path)
        return workspace

    def _setup(self, files: dict[str, str]) -> str | None:
        """A script that a step names is added to `files`."""
        commands = []
        for key in _SETUP:
            for index, step in enumerate(self._list(key)):
                is_script = isinstance(step, dict) and step.get("action", "run_script") == "run_script"
                command = step.get("command") if is_script else step
                if not isinstance(command, str) or not (is_script or _COMMAND.match(command)):
                    fix = "Write a shell command, name a folder in `fixture`, or call it `notes`."
                    self.refuse(self._problem((key, index), f"`{key}` is not a shell command.", fix))
                elif "AXIS_" in command:
                    fix = "Remove the step: a trial starts in a copy of the repository, or of its `fixture`."
                    self.refuse(self._problem((key, index), "Only AXIS sets the `AXIS_` variables.", fix))
                elif re.fullmatch(r"[\w./-]+\.sh", command):
                    with self._path(key, index, command) as path:
                        files |= self.skill.fixtures(path)
                    commands.append(f"bash ./{path}")
                else:
                    commands.append(command)
        return "\n".join(["set -e", *commands] if commands[1:] else commands) or None

    @contextmanager
    def _path(self, key: str, index: int, item: Any) -> Iterator[str]:
        """Gives the item as a path, and its place to any error in reading it."""
        path = posixpath.normpath(item.replace("\\", "/")) if isinstance(item, str) else "."
        if path.split("/")[0] in ("", ".", ".."):
            cause = f"Item {index + 1} of `{key}` is not a path inside the skill."
            raise self._problem((key, index), cause, "Write it from the skill's folder.")
        try:
            yield path
        except FatalError as problem:
            raise self._problem((key, index), problem.cause, problem.fix or "") from None

    def _list(self, key: str) -> list[Any]:
        return as_list(self.entry.get(key) or [])

    def _text(self, key: str) -> str | None:
        value = self.entry.get(key)
        if isinstance(value, dict | list):
            raise self._problem((key,), f"`{key}` must be text.", "Put it in quotes.")
        return str(value) if value is not None and str(value).strip() else None

    def _problem(self, inner: Location, cause: str, fix: str) -> FatalError:
        return self.document.problem((*self.at, *inner), cause, fix)


def _prose(item: Any) -> str | None:
    if isinstance(item, dict):
        label = f"{item.get('type')} {item.get('kind')}"
        if _LITERAL_TYPE.search(label) and not item.keys() <= {"description", *_LABELS}:
            return None
        said = [item[key] for key in item if key not in _LABELS]
        is_prose = said and all(key in (*_PROSE, *_LABELS) for key in item)
        return " ".join(said) if is_prose and all(isinstance(text, str) for text in said) else None
    return str(item) if isinstance(item, str) and item.strip() else None


def owning_skill(tree: Tree, path: str, named: str | None) -> Skill | None:
    """The skill that holds the file, else the one that the file or its path names, else the only one."""
    if around := skill_at(tree, path):
        return around
    # Several plugins may have a skill of one name, so the nearest comes first.
    skills = sorted(find_skills(tree, [""]), key=lambda each: -len(posixpath.commonpath([each.path, path])))
    names = [named] if named else [part.removesuffix("-workspace") for part in path.split("/")[-2::-1]]
    stem = posixpath.basename(path).partition(".")[0]
    for name in names if named else [*names, stem, re.sub(r"[-_](trigger|eval|quer).*", "", stem)]:
        for skill in skills:
            if name in skill.names:
                return skill
    return skills[0] if len(skills) == 1 and not named else None
