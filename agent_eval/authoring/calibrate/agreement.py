"""How often the judge agrees with the rubrics' examples."""

from functools import partial

from pydantic import BaseModel

from agent_eval.core.errors import FatalError, TrialError
from agent_eval.run.trials.judging import Example, Judging, examples_of
from agent_eval.run.trials.suite_runner import SuiteRunner


class ExampleResult(BaseModel):
    case: str
    answer: str
    should_pass: bool
    asked: int = 0
    wrong: int = 0
    reason: str | None = None
    """The judge's, for one of the wrong verdicts."""


def examples_in(suite: SuiteRunner) -> list[Example]:
    return [example for entry in suite.cases.values() for example in examples_of(entry.case)]


def judge_examples(suite: SuiteRunner, times: int) -> tuple[list[ExampleResult], list[str]]:
    """Also gives the errors."""
    examples, errors = examples_in(suite), []
    if not suite.judging or not examples:
        return [], []
    results = [ExampleResult(case=e.case.id, answer=e.answer, should_pass=e.should_pass) for e in examples]
    jobs = [partial(_verdict, suite.judging, example) for _ in range(times) for example in examples]
    try:
        for job, (passed, reason) in suite.pool.run(jobs):
            result = results[job % len(results)]
            if passed is None:
                errors.append(f"An example of `{result.case}` was not judged: {reason}")
                continue
            result.asked += 1
            if passed != result.should_pass:
                result.wrong += 1
                result.reason = reason
    except FatalError as error:
        errors.append(f"{error.cause} Not every example was judged.")
    return [result for result in results if result.asked], list(dict.fromkeys(errors))


def _verdict(judging: Judging, example: Example) -> tuple[bool | None, str]:
    try:
        return judging.grade(example)
    except TrialError as error:
        return None, str(error)
