"""Says which changed files count, what would run and what it would take: calls and, with `--cache`,
dollars and minutes.

It runs nothing and needs no key. Findings that the diff alone shows set the exit code.
"""

import argparse

from agent_eval.cli import comparing
from agent_eval.core.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    comparing.add_arguments(parser)
    comparing.add_narrowing_arguments(parser)
    comparing.add_cache_argument(parser)


def main(args: argparse.Namespace) -> int:
    return comparing.compare(
        args, Options(plan_only=True, cache=args.cache, only_cases=args.case, only_tags=args.tag)
    )
