"""Finds mistakes in the workflows, the config and the cases, each with its place and fix.

It reads the working tree and calls no model. With GITHUB_TOKEN or GH_TOKEN set, it also asks
GitHub whether the default branch requires the gate.

exit codes: 0 no findings, 1 findings, 2 could not look
"""

import argparse
from pathlib import Path

from agent_eval.authoring.doctor import results
from agent_eval.authoring.doctor.run import diagnose
from agent_eval.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_config_argument(parser)
    parser.add_argument(
        "--try",
        dest="tries",
        action="store_true",
        help="also install and run your own agent once, against a scripted model; needs no key",
    )
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the findings as JSON")


def main(args: argparse.Namespace) -> int:
    secrets = common.local_secrets()
    config = args.config and common.config_path(args.config)
    result = secrets.mask_all(
        diagnose(Path.cwd(), config, ask_github=True, tries=args.tries, secrets=secrets)
    )
    results.show(result)
    if args.json:
        results.write_json(result, args.json)
    return result.exit_code
