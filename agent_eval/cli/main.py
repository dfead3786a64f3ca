"""`agent-eval`: parses the command line, and hands it to one command."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import agent_eval
from agent_eval.cli.common import local_secrets
from agent_eval.core.errors import FatalError
from agent_eval.runtime import debug_log, own_process
from agent_eval.runtime.signals import interruptible

# Each is a module of this package with `add_arguments(parser)` and `main(args)`.
COMMANDS = {
    "demo": "watch the gate stop a bad change, with no key and no network",
    "init": "write a config, a workflow and a first case for this repository",
    "run": "run the cases on base and head, and give the verdict",
    "compare": "say whether another model, version or setting is better, or whether a skill helps",
    "plan": "say what would run and why, without calling the agent",
    "doctor": "find mistakes in the workflows, the config and the cases",
    "import": "convert another tool's cases",
    "calibrate": "measure the cases' noise, cost and latency, and propose limits",
    "mutate": "weaken each rule in turn, and show which ones no case protects",
    "suggest": "have the judge draft cases, and try each before offering it",
    "merge": "give the verdict on a run that was spread over shards",
    "schema": "print the JSON Schema of the config or the cases, for editors",
}
_EPILOG = """\
Start with `agent-eval init`. `agent-eval COMMAND --help` gives a command's options.

exit codes: 0 pass, 1 fail, 2 error (something could not be evaluated)"""


def start() -> NoReturn:
    sys.exit(main())


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    own_process.set_up()
    try:
        with interruptible():
            parser = _parser(words[0] if words else None)
            if not words:
                parser.print_help(sys.stderr)
                return 2
            args = parser.parse_args(words)
            return _run(args)
    except (Exception, KeyboardInterrupt) as error:
        print(f"agent-eval: {FatalError.of(error)}", file=sys.stderr)
        return 2


def _run(args: argparse.Namespace) -> int:
    secrets = local_secrets()
    debug_log.start(secrets, asked=args.debug)
    try:
        code: int = args.main(args)
    except Exception as error:
        print(f"agent-eval: {secrets.mask(str(FatalError.of(error)))}", file=sys.stderr)
        return 2
    return code


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="agent-eval",
        description="Runs the same cases against an AI agent before and after a change.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"agent-eval {agent_eval.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
        )
        # Only the chosen command is imported, as all of them together take twice as long.
        if name == chosen:
            module = import_module(f"agent_eval.cli.{name}_command")
            command.description = module.__doc__
            module.add_arguments(command)
            command.add_argument(
                "--debug", action="store_true", help="log each step, and an error's traceback, to stderr"
            )
            command.set_defaults(main=module.main)
    return parser
