"""Settles each choice: by its flag, by asking, or by its default."""

from dataclasses import dataclass, replace

from pydantic import ValidationError
from rich.prompt import Confirm, Prompt

from agent_eval.authoring.init.address import Address, parse_address
from agent_eval.authoring.init.cases import SKILL_EVALS
from agent_eval.authoring.init.draft import skill_evals
from agent_eval.authoring.init.providers import AgentChoice
from agent_eval.authoring.init.survey import OWN_INSTRUCTIONS, Survey
from agent_eval.core.errors import FatalError
from agent_eval.core.text import count
from agent_eval.models.settings import ModelSettings
from agent_eval.report.console import print_lines, sentence


@dataclass(frozen=True)
class Interview:
    asks: bool

    def agent(self, survey: Survey, kind: str | None, model: str | None, base_url: str | None) -> AgentChoice:
        try:
            ModelSettings(api="openai", model="any", base_url=base_url)
        except ValidationError as error:
            fix = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise FatalError("`--base-url` is not usable.", fix=fix) from None
        if not kind:
            kind = survey.best_type()
            if self.asks:
                able = list(filter(survey.has_files_for, OWN_INSTRUCTIONS)) or list(OWN_INSTRUCTIONS)
                kind = Prompt.ask("Which agent runs the cases?", choices=able, default=kind)
        choice = AgentChoice(kind, (model or "").strip() or None, base_url)
        if self.asks and not choice.model:
            return replace(choice, model=Prompt.ask("Which model?", default=choice.model_name).strip())
        return choice

    def skill_evals(self, survey: Survey, kind: str, given: bool | None) -> bool:
        if given is None and self.asks and (cases := skill_evals(survey, kind).cases):
            found = f"Skills have {count(len(cases), 'case')} in {SKILL_EVALS}."
            return Confirm.ask(f"{found} The first pull request is red if one fails. Use them?", default=True)
        return given is not False

    def address(self, address: Address) -> Address:
        while self.asks and not address.is_known:
            try:
                return parse_address(Prompt.ask("Where on GitHub is this action?", default=str(address)))
            except FatalError as problem:
                print_lines([sentence(str(problem))])
        return address
