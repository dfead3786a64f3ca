"""Installs and starts a team's own agent, and asks it one question. A script answers in the model's place."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from agent_eval.agents.agent import Agent, AgentSettings, Task
from agent_eval.agents.http import HttpSettings
from agent_eval.agents.http_agent import HttpAgent
from agent_eval.agents.http_response import Body, path_to
from agent_eval.agents.own_code import OwnCodeSettings
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.core.schema import as_list
from agent_eval.core.text import clip, name, names, one_line
from agent_eval.core.transcript import Message
from agent_eval.models.calls import Answer, Call, Send
from agent_eval.models.conversation import ToolRequest
from agent_eval.models.scripted import scripted, without_a_model
from agent_eval.models.settings import KEY_NAMES, ServerSettings
from agent_eval.repo.tree import Tree
from agent_eval.runtime.session import Session
from agent_eval.workspaces.workspace import WorkspacePool

QUESTION = "Hello. What can you help me with?"
# One word each, so that no stream splits them. The second fills the text fields of a reply that has a schema.
_REPLY, _FIELD = "ScriptedReply", "ScriptedField"
_MOST_CALLS, _DEEPEST = 50, 12
# Another tool is never called: it is the real one, and might change something.
_RESULT_TOOL = re.compile(r"final_|set_model_response|^json$|^[A-Z]\w*(Response|Output|Result|Answer)$")
_SETTING = re.compile(r"(?:response_?)?(?:json_?)?schema", re.IGNORECASE)


class Problem(NamedTuple):
    kind: str
    key: str
    """Of `agent`."""
    cause: str
    fix: str


@dataclass
class Seen:
    calls: list[Call] = field(default_factory=list)
    answer: str = ""
    answer_path: str | None = None
    """Where a server's response had the model's words."""
    at_answer_path: str = ""
    files: tuple[str, ...] = ()
    """Those of the repository that it read."""
    error: str | None = None

    @property
    def providers(self) -> list[str]:
        return list(dict.fromkeys(call.route.provider for call in self.calls if call.route.provider))

    @property
    def has_reply(self) -> bool:
        return _REPLY in self.answer or _FIELD in self.answer

    def problems(self, settings: AgentSettings) -> Iterator[Problem]:
        listed = [server.provider for server in settings.gateways()]
        if listed and not {*self.providers} <= {*listed}:
            cause = f"The agent calls {names(self.providers)}, and `api` lists {names(listed)}."
            yield Problem("wrong-api", "api", cause, f"Write `api: [{', '.join(self.providers)}]`.")
        if self.answer_path and not self.has_reply:
            cause = f"`answer` does not find the model's words. {self.error or ''}".strip()
            yield Problem(
                "answer-not-found", "answer", cause, f"Write `answer: {json.dumps(self.answer_path)}`."
            )
        elif self.error:
            fix = "Correct `setup`, `run` or `request`. Name the variables that it needs in `env`."
            yield Problem("agent-failed", "run", f"The agent did not answer. {self.error}", fix)
        elif listed and not self.calls:
            cause = f"The agent called no model through the gateway, and said {self.quoted_answer}."
            fix = "Make `run` or `request` ask the agent. Its SDK must take its address from the environment."
            yield Problem("no-model-call", "run", cause, fix)
        elif self.calls and not self.has_reply:
            cause = f"The model's words are not in the agent's answer, which is {self.quoted_answer}."
            yield Problem(
                "answer-not-found", "run", cause, "Have it print or return what its users would read."
            )

    def facts(self) -> Iterator[str]:
        if not self.error:
            yield "The agent started, and answered."
        for provider in self.providers:
            models = {call.request.model for call in self.calls if call.route.provider == provider}
            yield f"It called the {provider} API, for {names(sorted(models))}."
        if self.calls:
            tools = sorted({tool.name for call in self.calls for tool in call.request.tools})
            yield f"It offered the model {names(tools, 20) if tools else 'no tools'}."
        if self.answer_path:
            yield f"The model's words are at {name(self.answer_path)} in its response."
        elif self.has_reply:
            whole = "all" if self.answer.strip() == _REPLY else "a part"
            yield f"The model's words are {whole} of its answer: {self.quoted_answer}."

    @property
    def quoted_answer(self) -> str:
        return name(clip(one_line(self.answer.strip()), 200)) if self.answer.strip() else "nothing"


class _Keyless(Session):
    """A call that the script does not get, as one from `setup`, fails and costs nothing."""

    def key(self, name: str) -> None:
        super().key(name)


class _Server(HttpAgent):
    seen: Seen

    def answer_in(self, body: Body, task: Task) -> tuple[str, str | None]:
        if path := path_to(_REPLY, body, self._http.answer) or path_to(_FIELD, body, self._http.answer):
            self.seen.answer_path, self.seen.at_answer_path = path, body.at(path)
        return super().answer_in(body, task)


def try_agent(settings: AgentSettings, tree: Tree, timeout_s: float, outer: Session) -> Seen:
    assert isinstance(settings, OwnCodeSettings)
    session = _Keyless(**vars(replace(outer, defers_keys=True)))
    for variable in settings.secret_names():
        session.secrets.add(os.environ.get(variable))
    settings, seen = _with_every_provider(settings), Seen()

    def reply(call: Call, _: Send) -> Answer:
        if len(seen.calls) >= _MOST_CALLS:
            raise FatalError(f"The agent still had no answer after {_MOST_CALLS} scripted replies.")
        seen.calls += [call] * bool(call.route.tokens)
        return _scripted_reply(call)

    try:
        if isinstance(settings, HttpSettings):
            agent: Agent = (server := _Server(settings, tree, session))
            server.seen = seen
        else:
            agent = settings.build(tree, session)
        pool = WorkspacePool(tree, session, lambda workspace: agent.prepare(workspace, timeout_s))
        with pool.acquire() if agent.needs_workspace else nullcontext() as workspace:
            asked = [Message(role="user", content=QUESTION)]
            transcript = agent.run(Task(asked, (), timeout_s, workspace, stand_in=reply))
        seen.answer = session.secrets.mask(transcript.answer)
        seen.files = transcript.reads.trial if transcript.reads else ()
    except (TrialError, FatalError) as error:
        cause = re.sub(rf"{re.escape(str(session.scratch))}/\w+/(work/)?", "", str(error))
        seen.error = session.secrets.mask(cause)
    return seen


def _with_every_provider(settings: OwnCodeSettings) -> OwnCodeSettings:
    """And with no server of the team's own, which might answer without a key."""
    variables = {server.provider: server.api_key_env for server in settings.gateways()}
    servers = [ServerSettings.model_validate({"api": a, "api_key_env": variables.get(a)}) for a in KEY_NAMES]
    env = [variable for variable in settings.env if variable in settings.given_secrets()]
    return settings.model_copy(
        update={"api": servers, "env": env, "base_url": None, "api_key_env": None, "headers": {}}
    )


def _scripted_reply(call: Call) -> Answer:
    """In the form that the request demands: many frameworks take nothing else, and ask again."""
    request = call.request
    choice = json.dumps([request.settings.get(key) for key in ("tool_choice", "toolConfig")])
    if re.search(r'"(required|any|ANY|name)"', choice):
        for tool in request.tools:
            if _RESULT_TOOL.search(tool.name):
                arguments = _example(tool.parameters, tool.parameters)
                return scripted(
                    call, calls=[ToolRequest(f"call_{len(request.messages)}", tool.name, arguments)]
                )
    schema = _schema_in(request.settings)
    return without_a_model(text=json.dumps(_example(schema, schema)) if schema else _REPLY)(call, scripted)


def _schema_in(settings: Any) -> Any:
    if not isinstance(settings, dict):
        return None
    for key, value in settings.items():
        if found := _schema_in(value) or (isinstance(value, dict) and _SETTING.fullmatch(key) and value):
            return found
    return None


def _example(schema: Any, root: Any, depth: int = 0) -> Any:
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return None
    if "$ref" in schema:
        target = root
        for part in str(schema["$ref"]).split("/")[1:]:
            target = target.get(part, {})
        return _example(target, root, depth + 1)
    if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return _example(options[0], root, depth + 1)
    if "const" in schema or schema.get("enum"):
        return schema["const"] if "const" in schema else schema["enum"][0]
    kind = str(as_list(schema.get("type") or "object")[0]).lower()
    if kind == "object":
        return {key: _example(each, root, depth + 1) for key, each in schema.get("properties", {}).items()}
    number = schema.get("minimum", 1)
    return {"string": _FIELD, "boolean": True, "array": [], "integer": number, "number": number}.get(kind)
