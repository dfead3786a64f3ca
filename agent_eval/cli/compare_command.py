"""Says whether the agent is better or worse with another setting, or with a skill. Needs no commit.

examples:
  agent-eval compare --set agent.model=NAME       the working tree against the same with that model
  agent-eval compare --set agent.version=latest   the pinned program against its newest release
  agent-eval compare --without SKILL              the working tree without that skill against it with it

exit codes: 0 better or no confirmed difference, 1 worse, 2 error (something could not be evaluated)
"""

import argparse

from agent_eval.cli import common, comparing
from agent_eval.core.errors import FatalError
from agent_eval.core.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set", metavar="KEY=VALUE", action="append", default=[], help="a key of the config, for head"
    )
    parser.add_argument(
        "--without", metavar="SKILL", action="append", default=[], help="base does not have this skill"
    )
    common.add_config_argument(parser)
    comparing.add_narrowing_arguments(parser)
    comparing.add_report_arguments(parser)
    parser.set_defaults(base="HEAD", head=None, all=True, accept=[], intent=None)


def main(args: argparse.Namespace) -> int:
    if not args.set and not args.without:
        fix = "Add `--set agent.model=NAME` or `--without SKILL`. For two commits, use `run`."
        raise FatalError("There is nothing to compare.", fix=fix)
    return comparing.compare(
        args, Options(settings=args.set, without=args.without, only_cases=args.case, only_tags=args.tag)
    )
