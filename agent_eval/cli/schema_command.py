"""Prints a JSON Schema, with which an editor completes and checks the config or a case file.

example:
  agent-eval schema config > agent-eval.schema.json
and start agent-eval.yml with:
  # yaml-language-server: $schema=agent-eval.schema.json
"""

import argparse
import json

from agent_eval.authoring.editor_schemas import SCHEMAS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", choices=SCHEMAS, help="which file the schema is for")


def main(args: argparse.Namespace) -> int:
    print(json.dumps(SCHEMAS[args.kind](), indent=2))
    return 0
