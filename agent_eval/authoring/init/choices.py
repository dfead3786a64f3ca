"""Chooses the agent, the model and the judge: by a flag, by asking, or by the default."""

from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError
from rich.prompt import Confirm, Prompt

from agent_eval.agents.registry import AGENTS, FACTS
from agent_eval.agents.trying import Seen, try_agent
from agent_eval.authoring.init.action_ref import ActionRef, parse_action_ref
from agent_eval.authoring.init.cases import skill_evals
from agent_eval.authoring.init.own_agent import NO_RUN, OwnAgent
from agent_eval.authoring.init.scan import OWN_INSTRUCTIONS, TYPES, RepositoryScan
from agent_eval.config.settings import SuiteConfig
from agent_eval.core.errors import FatalError
from agent_eval.core.text import count, name
from agent_eval.models import defaults
from agent_eval.models.settings import ModelSettings
from agent_eval.repo.manifests import is_manifest
from agent_eval.report.console import print_lines, sentence
from agent_eval.runtime.session import Session

_MODELS = {"anthropic": defaults.ANTHROPIC, "openai-responses": defaults.OPENAI, "gemini": defaults.GEMINI}


@dataclass(frozen=True)
class AgentChoice:
    type: str
    model: str | None = None
    base_url: str | None = None
    own: OwnAgent | None = None
    """For `command`, whose own code chooses its model. `model` is then the judge's."""

    @property
    def model_name(self) -> str:
        return self.model or _MODELS[self._usual_api]

    def agent(self, scan: RepositoryScan) -> dict[str, Any]:
        if own := self.own:
            start = {"type": "http" if own.service else self.type, "setup": own.setup, "run": own.run}
            api = own.apis if own.apis[1:] else own.apis[0]
            keys = {**start, **(own.service or {}), "api": api, **self._own_server}
            return {key: value for key, value in keys.items() if value}
        model = {"model": self.model_name} if self.type in FACTS else self._api(self.model_name)
        return {"type": self.type, **model, **self._own_server, **scan.own_keys(self.type)}

    def judge(self, *, grades: bool) -> dict[str, Any]:
        """One that `grades` is called in each trial, so it gets the quicker way: the API."""
        program = FACTS.get(self.type)
        if program and program.has_subscription and not (grades or self.base_url):
            # It signs in as the agent does, so a subscription needs no API key.
            return {"type": self.type, "model": _MODELS[self._usual_api]}
        # A program takes aliases such as `opus`, which the API does not know.
        return self._api(_MODELS[self._usual_api] if program and not self.base_url else self.model_name)

    def tried(self, scan: RepositoryScan, session: Session) -> tuple["AgentChoice", Seen]:
        """Tries the guess at a team's own agent, and corrects it by what was seen."""
        own = self.own
        assert own
        written = self.agent(scan)
        settings = AGENTS[written["type"]].model_validate(written)
        seen = try_agent(settings, scan.tree, SuiteConfig.model_fields["timeout_s"].default, session)
        if own.service and seen.answer_path:
            own = own._replace(service=own.service | {"answer": seen.answer_path})
            seen = replace(seen, error=None, answer=seen.at_answer_path)
        folders = tuple(source for source in own.sources if source.endswith("/"))
        read = [path for path in seen.files if not (path.startswith(folders) or is_manifest(path))]
        # `--base-url` names one server.
        apis = seen.providers[: 1 if self.base_url else None] or own.apis
        own = own._replace(apis=apis, sources=list(dict.fromkeys([*own.sources, *read])))
        return replace(self, own=own), seen

    def _api(self, model: str) -> dict[str, Any]:
        api = self._usual_api
        if self.base_url and api == "openai-responses":
            # More servers speak Chat Completions, and one that wants the other API says so.
            api = "openai"
        return {"api": api, "model": model, **self._own_server}

    @property
    def _own_server(self) -> dict[str, str]:
        """With a variable of its own, so that the provider's key never goes there."""
        return {"base_url": self.base_url, "api_key_env": "MODEL_API_KEY"} if self.base_url else {}

    @property
    def _usual_api(self) -> str:
        if self.own:
            return self.own.apis[0] if self.own.apis[0] in _MODELS else "openai-responses"
        if self.type in FACTS:
            return FACTS[self.type].api
        model = (self.model or "claude").lower()
        if model.startswith("claude"):
            return "anthropic"
        return "gemini" if model.startswith("gemini") else "openai-responses"


@dataclass(frozen=True)
class Questions:
    asks: bool

    def agent(
        self, scan: RepositoryScan, kind: str | None, model: str | None, base_url: str | None
    ) -> AgentChoice:
        try:
            ModelSettings(api="openai", model="any", base_url=base_url)
        except ValidationError as error:
            fix = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise FatalError("`--base-url` is not usable.", fix=fix) from None
        if not kind:
            kind = scan.best_type()
            if self.asks:
                able = list(filter(scan.has_files_for, TYPES)) or list(OWN_INSTRUCTIONS)
                kind = Prompt.ask("Which agent runs the cases?", choices=able, default=kind)
        own = scan.own_agent if kind == "command" else None
        if kind == "command" and not own:
            cause = "No Python or Node.js project here imports a model's SDK. Nothing was written."
            raise FatalError(cause, fix="Run `agent-eval init`, and then change `agent` in the config.")
        choice = AgentChoice(kind, (model or "").strip() or None, base_url, own)
        if self.asks and not choice.model and not own:
            return replace(choice, model=Prompt.ask("Which model?", default=choice.model_name).strip())
        return choice

    def tries(self, own: OwnAgent, given: bool | None) -> bool:
        """It runs the repository's code, so never unasked."""
        if given is None and self.asks and own.run != NO_RUN:
            print_lines(sentence(f"To start it: {name(each)}") for each in (own.setup, own.run) if each)
            return Confirm.ask("Try that now, in a copy? It needs no key, and calls no model.", default=True)
        return bool(given)

    def skill_evals(self, scan: RepositoryScan, kind: str, given: bool | None) -> bool:
        if given is None and self.asks and (cases := skill_evals(scan, kind).cases):
            found = f"The repository's evals and trigger sets have {count(len(cases), 'case')}."
            return Confirm.ask(f"{found} The first pull request is red if one fails. Use them?", default=True)
        return given is not False

    def action(self, action: ActionRef) -> ActionRef:
        while self.asks and not action.is_known:
            try:
                return parse_action_ref(Prompt.ask("Where on GitHub is this action?", default=str(action)))
            except FatalError as problem:
                print_lines([sentence(str(problem))])
        return action
