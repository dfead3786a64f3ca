"""How often the judge agrees with the rubrics' examples."""

from collections import Counter
from functools import partial

from pydantic import BaseModel

from agent_eval.core.errors import FatalError, TrialError
from agent_eval.run.trials.judging import Example, Judging, examples_of
from agent_eval.run.trials.suite_runner import SuiteRunner


class ExampleResult(BaseModel):
    case: str
    answer: str
    should_pass: bool
    asked: int
    wrong: int
    reason: str | None
    """The judge's, for one of the wrong verdicts."""


def examples_in(suite: SuiteRunner) -> list[Example]:
    return [example for entry in suite.cases.values() for example in examples_of(entry.case)]


def judge_examples(suite: SuiteRunner, times: int) -> tuple[list[ExampleResult], list[str]]:
    """Also gives the errors."""
    examples, errors = examples_in(suite), []
    if not suite.judging or not examples:
        return [], []
    asked, wrong, reasons = Counter[int](), Counter[int](), dict[int, str]()
    jobs = [partial(_verdict, suite.judging, example) for _ in range(times) for example in examples]
    try:
        for job, (passed, reason) in suite.pool.run(jobs):
            index = job % len(examples)
            if passed is None:
                errors.append(f"An example of `{examples[index].case.id}` was not judged: {reason}")
                continue
            asked[index] += 1
            if passed != examples[index].should_pass:
                wrong[index] += 1
                reasons[index] = reason
    except FatalError as error:
        errors.append(f"{error.cause} Not every example was judged.")
    results = [
        ExampleResult(
            case=example.case.id,
            answer=example.answer,
            should_pass=example.should_pass,
            asked=asked[index],
            wrong=wrong[index],
            reason=reasons.get(index),
        )
        for index, example in enumerate(examples)
        if asked[index]
    ]
    return results, list(dict.fromkeys(errors))


def _verdict(judging: Judging, example: Example) -> tuple[bool | None, str]:
    try:
        return judging.grade(example)
    except TrialError as error:
        return None, str(error)
