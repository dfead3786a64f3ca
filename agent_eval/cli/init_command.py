"""Writes a config, a workflow and a starter case that fit this repository, and lists the steps that remain.

It calls no model and overwrites nothing. In a terminal it asks a few questions; without one it takes
the defaults.

exit codes: 0 set up, now or before; 2 nothing was written
"""

import argparse
import sys
from pathlib import Path

from agent_eval.authoring.init import output
from agent_eval.authoring.init.action_ref import installed_from, parse_action_ref
from agent_eval.authoring.init.choices import Questions
from agent_eval.authoring.init.scan import TYPES, RepositoryScan
from agent_eval.authoring.init.setup import Setup, add_config_and_cases, add_workflow, existing_config
from agent_eval.cli import common
from agent_eval.core.errors import FatalError
from agent_eval.core.options import DEFAULT_CONFIG
from agent_eval.repo.local import working_tree
from agent_eval.report.console import print_lines, sentence
from agent_eval.runtime.session import Session, open_session


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="ask nothing, and take the defaults")
    parser.add_argument("--agent", choices=TYPES, help="default: the type that loads this repository's files")
    parser.add_argument("--model", metavar="NAME", help="for `chat`, the name also chooses the API")
    parser.add_argument("--base-url", metavar="URL", help="a model server other than the provider's")
    parser.add_argument(
        "--action",
        metavar="OWNER/REPO[@REF]",
        help="the action's address; default: where this copy was installed from, or else a placeholder",
    )
    parser.add_argument(
        "--skill-evals",
        action=argparse.BooleanOptionalAction,
        help="use the skills' own evals and trigger sets as cases; default: yes",
    )
    parser.add_argument(
        "--try",
        dest="tries",
        action=argparse.BooleanOptionalAction,
        help="run your own agent once against a scripted model, and write what that shows; default: ask",
    )


def main(args: argparse.Namespace) -> int:
    action = parse_action_ref(args.action) if args.action else installed_from()
    with open_session(common.local_secrets()) as session:
        try:
            setup = Setup(working_tree(session, Path.cwd()), action)
            config = _fill(setup, args, session)
        except (KeyboardInterrupt, EOFError):
            raise FatalError("Stopped. Nothing was written.") from None
        if not setup.files:
            said = (
                f"Already set up, in `{config}`. Nothing was changed. `agent-eval doctor` checks the set-up."
            )
            print_lines([sentence(said)])
            return 0
        rules = setup.rules()
        setup.write()
        output.show(setup, rules)
    return 0


def _fill(setup: Setup, args: argparse.Namespace, session: Session) -> str | None:
    """Gives the config that was there before."""
    config = existing_config(setup.original)
    questions = Questions(
        asks=not args.yes and bool(sys.stdin) and sys.stdin.isatty() and sys.stdout.isatty()
    )
    if config == DEFAULT_CONFIG:
        add_workflow(setup)
    elif config is None:
        scan = RepositoryScan(setup.original)
        choice = questions.agent(scan, args.agent, args.model, args.base_url)
        use_skill_evals = questions.skill_evals(scan, choice.type, args.skill_evals)
        setup.action = questions.action(setup.action)
        if choice.own and questions.tries(choice.own, args.tries):
            print_lines([sentence("Installing and starting the agent. This may take some minutes.")])
            choice, setup.seen = choice.tried(scan, session)
        add_config_and_cases(setup, scan, choice, use_skill_evals=use_skill_evals)
    return config
