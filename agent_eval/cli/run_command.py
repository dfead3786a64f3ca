"""Runs the cases on base and head, and gives the verdict.

examples:
  agent-eval run                          the working tree against the default branch
  agent-eval run --base main --head fix   one branch against another
  agent-eval run --all --json out.json    every case, with the report in a file

exit codes: 0 pass, 1 fail, 2 error (something could not be evaluated)
"""

import argparse

from agent_eval.cli import comparing
from agent_eval.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    comparing.add_arguments(parser)


def main(args: argparse.Namespace) -> int:
    return comparing.compare(args, Options())
