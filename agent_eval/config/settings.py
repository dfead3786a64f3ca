"""`agent-eval.yml`."""

from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, PositiveFloat, model_validator

from agent_eval.agents.registry import AnyAgent, AnyJudge
from agent_eval.checks.workspace import TextExpectations
from agent_eval.config.scenario import Scenario
from agent_eval.core import limits
from agent_eval.core.gates import Gates
from agent_eval.core.schema import FilePath, OneOrMore, ShellCommand, Strict, Text, did_you_mean, invalid
from agent_eval.repo.patterns import PatternText
from agent_eval.repo.readers.document import Document, Location

Trials = Annotated[int, Field(ge=1, le=limits.TRIALS)]
_Written = dict[str | None, dict[str, Any]]


class Guard(TextExpectations):
    file: FilePath | None = None
    """A file on head whose text is checked."""
    run: ShellCommand | None = None
    """A shell command that must exit 0 on head."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.file) != self.expects_text or bool(self.file) == bool(self.run):
            raise invalid(
                "A guard checks one file's text, or runs one command.",
                "Write `{file: PATH, contains: TEXT}` (or not_contains, regex), or `{run: COMMAND}`.",
            )
        return self


class SuiteConfig(Strict):
    paths: Annotated[OneOrMore[PatternText], Field(min_length=1)]
    """Patterns for the files that shape the agent's behaviour. A change to one runs cases."""
    ignore: OneOrMore[PatternText] = []
    """Files that are never behaviour, whatever else says so."""
    untested: OneOrMore[PatternText] = []
    """Behaviour files that have no cases yet, and so need no coverage."""
    cases: Annotated[OneOrMore[PatternText], Field(min_length=1)]
    """Patterns for the case files. Each must find a file."""
    agent: AnyAgent
    """What runs the cases."""
    judge: AnyJudge | None = None
    """A model API, or a vendor's program by `type`. It grades rubrics, plays users and drafts cases."""
    defaults: Scenario = Field(default_factory=Scenario)
    """Keys for every case that does not set them itself."""
    probes: Annotated[int, Field(ge=0, le=limits.PROBES)] = 0
    """The most cases that the judge drafts from the diff of each changed file, to run on both sides."""
    guards: list[Guard] = []
    """Static checks on head. If one fails, no case runs."""
    graders: OneOrMore[PatternText] = []
    """The files that guards and checks grade with, beyond those that their commands name. `!` frees one."""
    trials: Trials = 2
    """Trials of each case on each side, at first."""
    concurrency: Annotated[int, Field(ge=1, le=limits.CONCURRENCY)] = 8
    """Trials at a time."""
    timeout_s: Annotated[float, Field(gt=0, le=limits.TIMEOUT_SECONDS)] = 300
    """The longest that one trial with all its turns may take, or one `setup`, guard, script or judge call."""
    max_spend_usd: PositiveFloat = 20
    """Reaching this stops the run with an error, and so does a round that would clearly pass it."""
    blame: bool = True
    """Whether a regressed case is run on parts of the change, to find the hunk that broke it."""
    gates: Gates = Field(default_factory=Gates)

    @model_validator(mode="after")
    def _watches_something(self) -> Self:
        if all(pattern.startswith("!") for pattern in self.paths):
            raise invalid("`paths` only excludes files.", "Add a pattern without `!`.", key="paths")
        return self

    @model_validator(mode="after")
    def _has_a_judge_for_probes(self) -> Self:
        if self.probes and not self.judge:
            fix = f"{self.how_to_add_a_judge} Or set `probes: 0`."
            raise invalid("The judge drafts the `probes`, and the config has no `judge`.", fix, key="probes")
        return self

    @property
    def how_to_add_a_judge(self) -> str:
        by_api = "`judge: {api: anthropic, model: MODEL}`"
        if not self.agent.can_judge:
            return f"Add {by_api} to the config."
        return (
            f"Add `judge: {{type: {self.agent.type}}}` to the config, which signs in as the agent does. "
            f"With an API key, {by_api} works too."
        )


class TopLevel(Strict):
    """The keys that a suite cannot have."""

    self_accept: bool = True
    """Whether a pull request's author may accept its findings."""
    suites: Annotated[dict[Text, dict[str, Any]], Field(min_length=1)] = {}
    """Several sets of the other keys, by name. Each inherits from the top."""


class Config(NamedTuple):
    document: Document
    self_accept: bool
    suites: dict[str | None, SuiteConfig]
    written: _Written
    """Each suite's keys before validation, with those that it inherits."""

    def location(self, suite: str | None, *inner: str | int) -> Location:
        own = ("suites", suite or "", *inner)
        return own if own in self.document.lines else inner


def parse_config(document: Document) -> Config:
    if not isinstance(document.data, dict):
        raise document.problem(
            (), "The config is empty, or not a mapping.", "It needs `paths`, `cases` and `agent`."
        )
    known = [*SuiteConfig.model_fields, *TopLevel.model_fields]
    for key in document.data:
        if key not in known:
            raise document.problem((key,), f"Unknown key `{key}`.", did_you_mean(key, known))
    shared = {key: value for key, value in document.data.items() if key not in TopLevel.model_fields}
    top_data = {key: value for key, value in document.data.items() if key not in shared}
    top = document.validate(TopLevel, top_data, at=[()])
    named: _Written = {name: _inherit(shared, own) for name, own in top.suites.items()}
    written = named or {None: shared}
    suites = {
        name: document.validate(SuiteConfig, data, at=[("suites", name), ()] if name else [()])
        for name, data in written.items()
    }
    return Config(document, top.self_accept, suites, written)


def _inherit(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Sections merge key by key, except an agent or a judge of another type. Anything else is replaced."""
    merged = shared | own
    for key in shared.keys() & own.keys():
        outer, inner = shared[key], own[key]
        if isinstance(outer, dict) and isinstance(inner, dict):
            same_type = "type" not in outer or inner.get("type", outer["type"]) == outer["type"]
            if key == "judge" and ("api" in inner or "type" in inner):
                same_type = inner.get("type") == outer.get("type")
            merged[key] = outer | inner if same_type else inner
    return merged
