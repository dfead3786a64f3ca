"""A promptfoo config, or a file of tests, as cases."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from agent_eval.authoring.importing.checks import declared_tools
from agent_eval.authoring.importing.conversion import Conversion, Unsupported
from agent_eval.authoring.importing.promptfoo import prompts, table
from agent_eval.authoring.importing.promptfoo.files import DATA, Files, is_reference
from agent_eval.authoring.importing.promptfoo.grading import LABELS, Grading, assertions_of
from agent_eval.authoring.importing.promptfoo.python_code import PythonCode
from agent_eval.authoring.importing.sources import Place, Placed, listed, read_text
from agent_eval.config.cases import id_from, slug
from agent_eval.config.skill_evals import NO_NOTE
from agent_eval.core import limits
from agent_eval.core.schema import closest
from agent_eval.models.conversation import objects

_CONFIG_KEYS = (
    *("prompts", "tests", "defaultTest", "providers", "targets", "description", "tags", "metadata", "env"),
    *("outputPath", "sharing", "evaluateOptions", "commandLineOptions", "derivedMetrics", "tracing"),
)
_UNSUPPORTED_CONFIG = ("scenarios", "extensions", "redteam", "nunjucksFilters", "assert")
_TEST_KEYS = ("description", "vars", "assert", "threshold", "metadata", "options", *LABELS)
_OPTIONS = (
    *("prefix", "suffix", "repeat", "disableDefaultAsserts", "disableVarExpansion", "runSerially"),
    *("provider", "transform", "postprocess", "rubricPrompt", "factuality"),
)
_DESCRIPTION_LENGTH = 60
_REFERENCE = re.compile("expect|answer|ideal|target|reference|label|gold|truth|rubric", re.IGNORECASE)


def convert(path: Path, conversion: Conversion) -> None:
    files = Files(path.parent)
    data = _tests_in(path, files)
    if isinstance(data, Placed) and not data.keys().isdisjoint(("tests", "prompts", "defaultTest")):
        config = data
    else:
        config, files = _config_of(path, conversion) or (Placed(Place(str(path), 1)), files)
        if config:
            conversion.note(f"The prompts and `defaultTest` are those of {config.place.path}.")
        elif table.is_table(path) and data and not any(test["assert"] for test in data):
            raise Place(str(path), 1).problem(
                "No column holds checks, as promptfoo's `__expected` does.",
                "For a table of your own, name the columns `id`, `input` and `expected`, "
                "and list it under `cases:`. From LangSmith, Inspect or DeepEval, import JSON or JSONL.",
            )
        config["tests"] = data
    _Suite(config, files, conversion).convert()


def holds_only_tests(record: dict[str, Any]) -> bool:
    """Whether a test or a config has no key that speaks for another format."""
    is_test = record.keys() <= {*_TEST_KEYS, "provider"} and not record.keys().isdisjoint(("vars", "assert"))
    tests = objects(listed(record.get("tests")))
    has_content = "prompts" in record or "tests" in record
    is_config = record.keys() <= {*_CONFIG_KEYS, *_UNSUPPORTED_CONFIG} and has_content
    return is_test or any(map(holds_only_tests, tests)) or (is_config and not tests)


def _tests_in(path: Path, files: Files) -> Any:
    return table.read_tests(path) if table.is_table(path) else files.data(path)


def _config_of(tests: Path, conversion: Conversion) -> tuple[Placed, Files] | None:
    """The config beside or above that names these tests. It may hold their default assertions."""
    for folder in (tests.parent, tests.parent / ".."):
        for path in sorted(folder.glob("promptfooconfig.*")):
            files = Files(folder)
            config = files.data(path) if path.suffix in (".yaml", ".yml", ".json") else None
            if path.suffix.endswith(("js", "ts")) and tests.name in read_text(path):
                cause = f"This config of `{tests.name}` is code, so its prompts and `defaultTest` are unread."
                conversion.lose(Place(str(path), 1).problem(cause, "Write it as YAML."))
            if not isinstance(config, Placed):
                continue
            for item in listed(config.get("tests")):
                with suppress(Unsupported):
                    if isinstance(item, str) and any(map(tests.samefile, files.find(item))):
                        return config, files
    return None


class _Suite:
    def __init__(self, config: Placed, files: Files, conversion: Conversion) -> None:
        self._config, self._files, self._conversion = config, files, conversion
        self._defaults, *further = list(self._read("defaultTest")) or [Placed(config.place)]
        for test in further:
            conversion.lose(test.place.problem("`defaultTest` holds a second test.", "Join them."))
        self._default_assertions = assertions_of(self._defaults, files, conversion)
        self._prompts = self._read_prompts()
        self._names: set[str] = set()
        self._code = PythonCode(conversion)
        self._grading = partial(Grading, conversion, files, self._code, _offered_tools(config, files))

    def convert(self) -> None:
        self._check_config()
        has_tests = self._config.get("tests") is not None or not self._defaults
        written = self._read("tests") if has_tests else [Placed(self._defaults.place)]
        tests = list(islice(written, limits.CASES + 1))
        if len(tests) > limits.CASES:
            raise tests[-1].place.problem(f"More than {limits.CASES:,} tests.", "Split the file.")
        merged = []
        for test in tests:
            with self._conversion.part(test.place):
                merged.append(self._with_defaults(test))
        self._conversion.left_out += len(tests) - len(merged)
        self._names = {name for test in merged for name in test["vars"]}
        for test in merged:
            with self._conversion.part(test.place):
                self._test(test)
        self._code.finish()

    def _check_config(self) -> None:
        config, note = self._config, self._conversion.note
        for key in (key for key in config if key not in _CONFIG_KEYS and config[key]):
            # Any other key may be there for `$ref` to point at.
            if key in _UNSUPPORTED_CONFIG or closest(key.lower(), _CONFIG_KEYS[:3], cutoff=0.8):
                self._conversion.lose(config.at(key).problem(f"`{key}` is not carried over."))
            else:
                note(f"`{key}` is no key of promptfoo's. It counts only where it is referred to.")
        for provider in _providers(config):
            note("`providers` are not imported: the config's `agent` and `judge` take their place.")
            if isinstance(provider, Placed) and provider.get("transform"):
                cause = "The provider's `transform` changes each answer before it is checked."
                self._conversion.lose(provider.at("transform").problem(cause))

    def _read(self, key: str) -> Iterator[Placed]:
        for item in listed(self._config.get(key)):
            with self._conversion.part(self._config.at(key)):
                name = item["path"] if isinstance(item, dict) and "path" in item else item
                paths = self._files.find(name) if isinstance(name, str) else []
                parts = (_tests_in(path, self._files) for path in paths) if paths else [item]
                for found in parts:
                    if not all(isinstance(test, Placed) for test in listed(found)):
                        raise Unsupported(f"An item of `{key}` is not a mapping with `vars` and `assert`.")
                    yield from listed(found)

    def _read_prompts(self) -> list[str] | None:
        """None if there are none to read."""
        if chosen := self._conversion.choices.prompt:
            return [chosen]
        if not (written := self._config.get("prompts")):
            return None
        found = []
        is_labelled = isinstance(written, dict) and written.keys().isdisjoint(("raw", "id"))
        for prompt in list(written) if is_labelled else listed(written):
            with self._conversion.part(self._config.at("prompts")):
                found += prompts.read_prompts(prompt, self._files)
        if not all(re.fullmatch(r"\s*\{\{[^{}]*\}\}\s*", prompt) for prompt in found):
            self._conversion.note(
                "Each input holds the whole prompt. If the prompt is what you want to test, give it to the "
                "agent as `instructions`, and import with `--prompt '{{VARIABLE}}'`."
            )
        return list(dict.fromkeys(found))

    def _with_defaults(self, test: Placed) -> Placed:
        defaults = self._defaults
        merged = test.over(defaults)
        for key in ("options", "metadata"):
            merged[key] = test.mapping(key).over(defaults.mapping(key))
        inherited = [] if test.mapping("options").get("disableDefaultAsserts") else self._default_assertions
        merged["assert"] = inherited + assertions_of(test, self._files, self._conversion)
        merged["vars"] = self._variables(defaults) | self._variables(test)
        merged["description"] = test.get("description") or test.get("name")
        own = () if prompts.simulated_user(merged) is None else ("provider",)
        for part, known in ((merged, (*_TEST_KEYS, *own)), (merged["options"], _OPTIONS)):
            for key in (key for key in part if key not in known and part[key] is not None):
                if part is merged or _may_change_the_test(key):
                    self._conversion.lose(part.at(key).problem(f"A test's `{key}` has no equivalent."))
                else:
                    self._conversion.note(f"The option `{key}` was not written: at most a provider reads it.")
        return merged

    def _variables(self, test: Placed) -> dict[str, Any]:
        variables: dict[str, Any] = {}
        for item in listed(test.get("vars")):
            for found in self._files.loaded(item, test.place.path):
                if not isinstance(found, dict):
                    raise Unsupported("`vars` is neither a mapping nor a file with one.")
                variables |= found
        return variables

    def _test(self, test: Placed) -> None:
        options = test["options"]
        if self._prompts == []:
            raise Unsupported("The test is left with no prompt.", "Give one with `--prompt`.")
        expand = not options.get("disableVarExpansion")
        templates: list[str | None] = [*self._prompts] if self._prompts else [None]
        for variables in prompts.combinations(test["vars"], self._files, expand=expand):
            for number, prompt in enumerate(templates, 1):
                with self._conversion.case(test.place):
                    ending = f"-prompt-{number}" if len(templates) > 1 else ""
                    self._case(test, prompts.resolved(variables), prompt, ending)

    def _case(self, test: Placed, variables: dict[str, Any], prompt: str | None, id_ending: str) -> None:
        conversion, options, user = self._conversion, test["options"], prompts.simulated_user(test)
        checks = self._grading(options, variables, self._names, has_user=user is not None).checks(test)
        lone = _lone_variable(test) if prompt is None and user is None else None
        # The variable gets another name, as its own may hold a space.
        parts = (options.get("prefix"), "{{ lone_variable }}" if lone else prompt, options.get("suffix"))
        template = "".join(str(part or "") for part in parts)
        given = variables | ({"lone_variable": variables[lone]} if lone else {})
        request = prompts.filled(template, given, self._names)
        used, keys = {lone, *prompts.variables_used(template)}, {"input": request}
        if user is not None:
            keys = prompts.conversation_keys(user, request, variables, self._files, conversion)
            used |= prompts.user_variables(user)
        elif not request and template:
            keys = {"input": [{"role": "user", "content": ""}]}
            conversion.note(
                f"{test.place.path}:{test.place.line}: The input is empty, which some APIs refuse."
            )
        code = [check for check in checks if check.keys() & {"python", "javascript"}]
        if any(re.search(r"python_assertion|\bcontext\b|\.[cm]?js\b", json.dumps(check)) for check in code):
            used = set()
        conversion.add(
            id=_id(test, variables, request) + id_ending,
            description=test["description"] and str(test["description"]),
            tags=_tags(test["metadata"]),
            trials=options.get("repeat") or self._config.mapping("evaluateOptions").get("repeat"),
            vars={name: value for name, value in variables.items() if name not in used},
            checks=checks,
            **keys,
        )


def _providers(config: Placed) -> list[Any]:
    return listed(config.get("providers") or config.get("targets"))


def _offered_tools(config: Placed, files: Files) -> dict[str, dict[str, Any]] | None:
    """The functions whose calls a provider gives as its output, as far as they can be read, or None."""

    def loaded(value: Any) -> Any:
        if not is_reference(value):
            return value
        try:
            return [files.data(path) for path in files.find(value) if path.suffix.lower() in DATA]
        except Unsupported:
            return []

    found = None
    for provider in _providers(config):
        for each in (item for part in listed(loaded(provider)) for item in listed(part)):
            settings = each.get("config") if isinstance(each, dict) else None
            if not isinstance(settings, dict) or settings.get("functionToolCallbacks"):
                continue
            written = [*listed(settings.get("tools")), *listed(settings.get("functions"))]
            tools = declared_tools({"tools": list(map(loaded, written))})
            if tools or any(map(is_reference, written)):
                found = (found or {}) | tools
    return found


def _may_change_the_test(option: str) -> bool:
    """promptfoo gives the options that it does not know to the provider. A misspelt one was meant for it."""
    meant = (*_OPTIONS, "transformVars", "storeOutputAs", "threshold", "vars")
    return bool(NO_NOTE.search(option) or closest(option.lower(), [*map(str.lower, meant)], cutoff=0.8))


def _lone_variable(test: Placed) -> str:
    """With no prompt, the input is the one variable that is not an expected answer."""
    names = list(test["vars"])
    if len(names) > 1:
        assertions = json.dumps(test["assert"], ensure_ascii=False)
        used = set(re.findall(r"(?:\{\{\s*|context\.vars\.)(\w+)", assertions))
        names = [name for name in names if name not in used or not _REFERENCE.search(name)]
    if len(names) != 1:
        example = " ".join(f"{{{{{name}}}}}" for name in test["vars"])
        raise Unsupported(
            f"There is no prompt to make one input of the test's {len(test['vars'])} variables.",
            f"Import the config that has it, or give one, as in `--prompt '{example or 'TEXT'}'`.",
        )
    return str(names[0])


def _id(test: Placed, variables: dict[str, Any], request: Any) -> str:
    if named := slug(str(test.get("id") or test["description"] or ""), _DESCRIPTION_LENGTH):
        return named
    label = " ".join(value[:200] for value in variables.values() if isinstance(value, str))
    return id_from(request if isinstance(request, str) else json.dumps(request), label)


def _tags(metadata: Placed) -> list[str]:
    return [
        str(item) if key in ("tags", "tag") else f"{key}:{item}"
        for key, value in metadata.items()
        for item in listed(value)
        if isinstance(item, str | int | float) and item != ""
    ]
