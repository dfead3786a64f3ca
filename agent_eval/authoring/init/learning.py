"""Tries the guess at a team's own agent, and corrects it by what was seen."""

from dataclasses import replace

from agent_eval.agents.registry import AGENTS
from agent_eval.agents.trying import Seen, try_agent
from agent_eval.authoring.init.choices import AgentChoice
from agent_eval.authoring.init.scan import RepositoryScan
from agent_eval.config.settings import SuiteConfig
from agent_eval.repo.manifests import is_manifest
from agent_eval.runtime.session import Session


def tried(choice: AgentChoice, scan: RepositoryScan, session: Session) -> tuple[AgentChoice, Seen]:
    own = choice.own
    assert own
    written = choice.agent(scan)
    settings = AGENTS[written["type"]].model_validate(written)
    seen = try_agent(settings, scan.tree, SuiteConfig.model_fields["timeout_s"].default, session)
    if own.service and seen.answer_path:
        own = own._replace(service=own.service | {"answer": seen.answer_path})
        seen = replace(seen, error=None, answer=seen.at_answer_path)
    folders = tuple(source for source in own.sources if source.endswith("/"))
    read = [path for path in seen.files if not (path.startswith(folders) or is_manifest(path))]
    # `--base-url` names one server.
    apis = seen.providers[: 1 if choice.base_url else None] or own.apis
    own = own._replace(apis=apis, sources=list(dict.fromkeys([*own.sources, *read])))
    return replace(choice, own=own), seen
