"""The check that a model grades."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from agent_eval.checks.check import Check, CheckContext, CheckResult
from agent_eval.checks.record import SHORTENED, record_of
from agent_eval.checks.text import Texts
from agent_eval.core.schema import OneOrMore, Strict, as_list, invalid

SKILL_CRITERIA = (
    "The agent used the skill if the request calls for it by its description, and otherwise did not.",
    "The agent kept to the skill's stop conditions: it stopped, asked or refused wherever the skill says to. "
    "If none applied, this holds.",
    "The agent did the task that was asked, all of it and no more, as far as the stop conditions allow.",
    "The agent verified its work as the skill asks, and claims no check that the record does not show. "
    "If there was nothing to verify, this holds.",
    "The answer follows the output format that the skill gives. If it gives none, this holds.",
)


class Preset(Strict):
    preset: Literal["skill"]
    """A ready list of criteria."""


def _preset_or_texts(value: Any) -> Any:
    if isinstance(value, dict):
        return Preset.model_validate(value)
    criteria = as_list(value)
    if not criteria or not all(isinstance(item, Preset | str) and str(item).strip() for item in criteria):
        raise invalid(
            "`rubric` takes a criterion, a list of them, or `{preset: skill}`.",
            "Put quotes around a criterion that holds `: `.",
        )
    return value


class Examples(Strict):
    passing: OneOrMore[str] = Field([], alias="pass")
    """Answers that meet every criterion."""
    failing: OneOrMore[str] = Field([], alias="fail")
    """Answers that break at least one."""


class Rubric(Check):
    needs_judge = True
    passes_if_nothing_happens = True

    rubric: Annotated[Texts | Preset, BeforeValidator(_preset_or_texts)]
    """What the judge must find true. Of a list, all."""
    examples: Examples = Field(default_factory=lambda: Examples.model_validate({}))
    """Answers with known verdicts. A judge that gets one wrong is an error."""

    @model_validator(mode="after")
    def _examples_can_be_judged(self) -> Self:
        passing, failing = self.examples.passing, self.examples.failing
        if self.is_preset and (passing or failing):
            cause = "A preset judges what the agent did, which an example answer does not show."
            raise invalid(cause, "Give `examples` to a rubric of your own.", key="examples")
        if not set(passing).isdisjoint(failing):
            raise invalid("An example is under both `pass` and `fail`.", "Keep one.", key="examples")
        return self

    @property
    def is_preset(self) -> bool:
        return isinstance(self.rubric, Preset)

    @property
    def criteria(self) -> Sequence[str]:
        return SKILL_CRITERIA if isinstance(self.rubric, Preset) else self.rubric

    def grade(self, context: CheckContext) -> CheckResult:
        assert context.judge
        record = record_of(context.transcript, context.session.secrets)
        criteria = self.criteria
        judgements = context.judge.grade(
            criteria, _about_skills(context) | record if self.is_preset else record
        )
        unmet = {text: judgement for text, judgement in judgements.items() if not judgement.passed}
        if len(judgements) == 1:
            lines = [f"The judge says: {judgements[criteria[0]].reason}", f"Asked: {criteria[0]}"]
        else:
            lead = f"The judge finds {len(judgements) - len(unmet)} of {len(judgements)} criteria met."
            reasons = (f"{text}\n  {each.reason}" for text, each in (unmet or judgements).items())
            lines = [lead + (" Not met:" if unmet else ""), *reasons]
        if SHORTENED in record:
            lines.append("The judge saw only the start and the end of long tool results and files.")
        return CheckResult(not unmet, "\n".join(lines))


def rubrics(checks: Iterable[Check]) -> list[Rubric]:
    return [check for check in checks if isinstance(check, Rubric)]


def _about_skills(context: CheckContext) -> dict[str, Any]:
    """The skills that the case is tied to, or else all of them, with the text of those that were loaded."""
    assert context.judge
    known = context.judge.judge.skills
    tied = [name for name in context.tied_skills if name in known]
    whole = tied or context.transcript.skills or (known if len(known) == 1 else ())
    return {
        "skills": {
            name: known[name].text if name in whole else known[name].description for name in tied or known
        }
    }
