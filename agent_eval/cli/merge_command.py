"""Gives the verdict on the trials of all the shards of a run, and runs any more that it needs.

Run it where `run` could run, with the same --base, --head, --config and --all as the shards.

example:
  agent-eval run --shard 1/2 --json shards/1.json     on one machine
  agent-eval run --shard 2/2 --json shards/2.json     on another
  agent-eval merge shards

exit codes: 0 pass, 1 fail, 2 error (such as a missing, repeated or foreign shard)
"""

import argparse
from pathlib import Path

from agent_eval.cli import comparing
from agent_eval.core.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "shards", metavar="SHARD", nargs="+", type=Path, help="a shard's JSON report, or a folder of them"
    )
    comparing.add_arguments(parser)
    comparing.add_cache_argument(parser)


def main(args: argparse.Namespace) -> int:
    return comparing.compare(args, Options(cache=args.cache, merge=args.shards))
