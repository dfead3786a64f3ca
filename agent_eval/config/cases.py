"""A case: an input, the checks on what the agent does with it, and an id if it has none."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, PositiveFloat, field_validator, model_validator
from pydantic_core import to_json

from agent_eval.checks.check import Check
from agent_eval.checks.registry import CHECKS, AnyCheck
from agent_eval.config.scenario import Scenario
from agent_eval.config.settings import Trials
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import JsonObject, OneOrMore, Text, as_list, did_you_mean, invalid
from agent_eval.core.transcript import Message
from agent_eval.repo.patterns import PatternText

CRITICAL_TRIALS = 5

_WORDS_LENGTH = 40


def _as_conversation(value: Any) -> Any:
    if isinstance(value, dict):
        raise invalid("`input` is a mapping.", "Put it in quotes, or write a list of `{role, content}`.")
    return [{"role": "user", "content": value}] if isinstance(value, str) else value


class Case(Scenario):
    id: Text
    """Unique in its suite. The case is known by it across base and head."""
    input: Annotated[list[Message], BeforeValidator(_as_conversation), Field(min_length=1)]
    """Text, or a conversation as a list of `{role, content}`."""
    checks: OneOrMore[AnyCheck] = []
    """A trial passes when all of these do."""
    critical: bool = False
    """Gives the case at least 5 trials, and the `critical` gate. Its regression cannot be accepted."""
    description: str | None = None
    tags: OneOrMore[Text] = []
    """For `run --tag`."""
    trials: Trials | None = None
    """Trials on each side at first, in place of the config's."""
    weight: PositiveFloat = 1
    """This case's share in the suite's mean."""
    vars: JsonObject = {}
    """Values for `chat` instructions, an `http` request, `$AGENT_EVAL_VARS` and `python` checks."""
    skill: OneOrMore[Text] = []
    """The skills that this case tests. It is skipped when only other things changed."""
    paths: OneOrMore[PatternText] = []
    """The files that this case tests. It is skipped when only other things changed."""
    known_failing: Text | None = None
    """Why this case fails today. It then stays out of the `critical` and `score` gates."""

    @model_validator(mode="before")
    @classmethod
    def _expand_expected(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        cls._refuse_unknown(data, (*cls.written_keys(), "expected", "grader"))
        rest = {key: value for key, value in data.items() if key not in ("expected", "grader")}
        if "expected" not in data:
            if "grader" in data:
                raise invalid("`grader` has no `expected` to go with it.", "Add `expected`.", key="grader")
            replies = as_list(data.get("replies"))
            if not any(isinstance(part, dict) and part.get("checks") for part in (data, *replies)):
                raise invalid("It has no check, so it could never fail.", "Add `expected` or `checks`.")
            return rest
        grader = str(data.get("grader", "exact_match"))
        if grader not in CHECKS:
            raise invalid(f"Unknown grader `{grader}`.", did_you_mean(grader, CHECKS), key="grader")
        checks = rest.get("checks", [])
        return rest | {"checks": [*as_list(checks), {grader: data["expected"]}]}

    @field_validator("known_failing")
    @classmethod
    def _is_a_reason(cls, reason: str | None) -> str | None:
        if reason and reason.strip().lower() in ("", "true", "false", "yes", "no", "null", "~"):
            raise invalid(
                f"`known_failing` takes a reason, not `{reason}`.", "Say why it fails, or remove the key."
            )
        return reason

    @property
    def all_checks(self) -> list[Check]:
        """In the order of a trial's grades: those of the replies, then the case's own."""
        return [*(check for reply in self.replies for check in reply.checks), *self.checks]

    @property
    def commands(self) -> list[str]:
        """The shell commands of its `setup` and its checks."""
        return [
            *filter(None, [self.setup]),
            *(line for check in self.all_checks for line in check.commands()),
        ]

    @property
    def needs_judge(self) -> bool:
        return bool(self.user) or any(check.needs_judge for check in self.all_checks)

    def with_defaults(self, defaults: Scenario) -> "Case":
        inherited = defaults.model_fields_set - self.model_fields_set
        update = {key: getattr(defaults, key) for key in inherited}
        if "fakes" in self.model_fields_set and self.fakes.names:
            update["fakes"] = self.fakes.over(defaults.fakes)
        return self.model_copy(update=update)

    def is_identical(self, other: "Case") -> bool:
        """False for any case with files, whose modes `==` does not see. JSON tells 1 from true."""
        if self.files or self.folders or self.model_fields_set != other.model_fields_set or self != other:
            return False
        return to_json(self, serialize_as_any=True) == to_json(other, serialize_as_any=True)

    def first_trials(self, suite_trials: int) -> int:
        trials = self.trials or suite_trials
        return max(trials, CRITICAL_TRIALS) if self.critical else trials


class LocatedCase(NamedTuple):
    case: Case
    path: str
    line: int
    folder_lines: Mapping[str, int]
    """The line of each key that names a folder."""
    fixtures: frozenset[str] = frozenset()
    """Files that are part of the case file, though they are stored separately."""
    inherited: frozenset[str] = frozenset()
    """The keys that come from the suite's `defaults`."""

    @property
    def own_keys(self) -> set[str]:
        return self.case.model_fields_set - self.inherited

    def with_defaults(self, defaults: Scenario) -> "LocatedCase":
        if not defaults.model_fields_set:
            return self
        inherited = frozenset(defaults.model_fields_set - self.case.model_fields_set)
        return self._replace(case=self.case.with_defaults(defaults), inherited=inherited)

    def problem(self, cause: str, fix: str) -> FatalError:
        return FatalError(cause, fix=fix, path=self.path, line=self.line)


def slug(text: str, length: int = _WORDS_LENGTH) -> str:
    start = unicodedata.normalize("NFC", text[: 10 * length]).lower()
    words = "-".join(re.findall(r"[^\W_]+", start))
    if len(words) <= length:
        return words
    return words[: length + 1].rpartition("-")[0] or words[:length]


def fingerprint(text: str) -> str:
    return hashlib.sha256(unicodedata.normalize("NFC", text).encode()).hexdigest()[:6]


def id_from(text: str, label: str | None = None) -> str:
    return f"{slug(label or text) or 'case'}-{fingerprint(text)}"
