"""Runs the cases on base and head, and gives the verdict.

examples:
  agent-eval run                          the working tree against the default branch
  agent-eval run --base main --head fix   one branch against another
  agent-eval run --case asks-first        one case, as it is in the working tree
  agent-eval run --all --json out.json    every case, with the report in a file
  agent-eval run --remember --cache DIR   on the default branch: run it once, for later pull requests

exit codes: 0 pass, 1 fail, 2 error (something could not be evaluated)
"""

import argparse

from agent_eval.cli import comparing
from agent_eval.core.errors import FatalError
from agent_eval.core.options import Options, ShardNumber


def add_arguments(parser: argparse.ArgumentParser) -> None:
    comparing.add_arguments(parser)
    comparing.add_narrowing_arguments(parser)
    comparing.add_cache_argument(parser)
    parser.add_argument(
        "--remember",
        action="store_true",
        help="fill the cache from a commit of the default branch; no verdict",
    )
    parser.add_argument(
        "--shard", metavar="I/N", help="run one of N parts of the cases, for `merge`; needs --json"
    )


def main(args: argparse.Namespace) -> int:
    shard = None if args.shard is None else ShardNumber.parse(args.shard)
    if shard and not args.json:
        raise FatalError(
            "A shard's trials would be lost.", fix="Add `--json FILE`, and give that file to `merge`."
        )
    if args.remember:
        if not args.cache or shard or args.case or args.tag:
            fix = "Add `--cache DIR`, and leave out `--shard`, `--case` and `--tag`."
            raise FatalError("`--remember` fills a cache with whole suites.", fix=fix)
        args.head = args.head or "HEAD"
        return comparing.compare(args, Options(cache=args.cache, remember=True))
    return comparing.compare(
        args, Options(cache=args.cache, shard=shard, only_cases=args.case, only_tags=args.tag)
    )
