"""pydantic-evals on a Pydantic AI agent.

Usage: with_pydantic_evals.py URL MODEL CALLS CONCURRENCY LATENCIES_FILE
"""

import json
import sys
from pathlib import Path

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

url, model, calls, concurrency, output = sys.argv[1:]
agent = Agent(OpenAIChatModel(model, provider=OpenAIProvider(base_url=url, api_key="dummy")))


async def ask(question: str) -> str:
    return (await agent.run(question)).output


cases = [Case(inputs=f"Question {number}", expected_output="ok") for number in range(int(calls))]
dataset = Dataset(name="benchmark", cases=cases, evaluators=[EqualsExpected()])
report = dataset.evaluate_sync(ask, max_concurrency=int(concurrency), progress=False)
assert not report.failures
assert report.averages().assertions == 1
Path(output).write_text(json.dumps([case.task_duration * 1000 for case in report.cases]))
