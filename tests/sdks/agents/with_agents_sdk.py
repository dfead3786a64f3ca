import asyncio
import os
import sys
from pathlib import Path

from agents import Agent, Runner, function_tool


@function_tool
def look_up(order: str) -> str:
    return f"{order} is shipped"


@function_tool
def refund(order: str) -> str:
    return f"{order} is refunded"


agent = Agent(
    "Support",
    model="gpt-4o-mini",
    instructions=Path("prompts/system.md").read_text(),
    tools=[look_up, refund],
)


async def answer(question):
    if "stream" not in sys.argv:
        return (await Runner.run(agent, question)).final_output
    run = Runner.run_streamed(agent, question)
    async for _ in run.stream_events():
        pass
    return run.final_output


def serve():
    import uvicorn
    from starlette.applications import Starlette
    from starlette.responses import JSONResponse
    from starlette.routing import Route

    async def chat(request):
        return JSONResponse({"reply": await answer((await request.json())["message"])})

    uvicorn.run(Starlette(routes=[Route("/chat", chat, methods=["POST"])]), port=int(os.environ["PORT"]))


if "serve" in sys.argv:
    serve()
else:
    print(asyncio.run(answer(sys.stdin.read())))
