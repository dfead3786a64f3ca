"""What the commands that compare base with head share."""

import argparse
import sys
import tempfile
import webbrowser
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from agent_eval.cli import common
from agent_eval.core.errors import FatalError
from agent_eval.core.options import Acceptance, Options
from agent_eval.core.text import visible
from agent_eval.pipeline import evaluate
from agent_eval.repo.local import open_sides, repository_root
from agent_eval.report import files, terminal
from agent_eval.report.format import EXIT_CODES, Report
from agent_eval.report.progress import progress_bar
from agent_eval.runtime.signals import uninterrupted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--base", metavar="REF", help="compare with this; default: the default branch")
    parser.add_argument("--head", metavar="REF", help="default: the working tree, untracked files included")
    common.add_config_argument(parser)
    parser.add_argument("--all", action="store_true", help="run every case, whatever changed")
    parser.add_argument(
        "--accept",
        metavar="TOKEN",
        action="append",
        default=[],
        help="accept the findings that a report's token stands for",
    )
    parser.add_argument(
        "--intent", metavar="TEXT", help="what the change is meant to do; default: its commit messages"
    )
    add_report_arguments(parser)


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    for name, kind in files.FORMATS.items():
        parser.add_argument(f"--{name}", metavar="FILE", type=Path, help=kind.help)
    parser.add_argument("--open", action="store_true", help="show the HTML report in a browser")


def add_narrowing_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--case",
        metavar="ID",
        action="append",
        default=[],
        help="only this case, or those that a glob matches",
    )
    parser.add_argument("--tag", action="append", default=[], help="only the cases with this tag")


def add_cache_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cache", metavar="DIR", type=Path, help="the folder that remembers base, and the trials of a re-run"
    )


def compare(args: argparse.Namespace, options: Options) -> int:
    options = replace(
        options,
        config=common.config_path(args.config),
        run_all=args.all,
        warn=lambda text: print(f"Warning: {visible(text)}", file=sys.stderr, flush=True),
        working_tree=args.head is None,
        acceptances=lambda: [Acceptance(token, by="--accept") for token in args.accept],
        intent=None if args.intent is None else lambda base, head: args.intent,
    )
    with suppress(FatalError):  # Outside a repository, the report says so.
        options = replace(options, root=repository_root(Path.cwd()))
    outputs = filter(None, [*(getattr(args, name) for name in files.FORMATS), options.cache, *options.merge])
    sides = partial(
        open_sides, folder=Path.cwd(), base=args.base, head=args.head, base_optional=args.all, outputs=outputs
    )
    with progress_bar() as progress:
        report = evaluate(sides, options, common.local_secrets(), progress).report
    with uninterrupted():
        if args.open and not args.html:
            # It outlives the run, since the browser reads it later.
            args.html = Path(tempfile.mkdtemp(prefix="agent-eval-report-"), "report.html")
        code = _deliver(report, args, every_case=options.narrowed)
    if args.open:
        address = args.html.resolve().as_uri()
        print(f"The report is at {address}", file=sys.stderr, flush=True)
        if not webbrowser.open(address):
            options.warn("No browser could be started.")
    return code


def _deliver(report: Report, args: argparse.Namespace, *, every_case: bool) -> int:
    try:
        for name in files.FORMATS:
            if path := getattr(args, name):
                files.write(report, name, path)
    finally:
        terminal.show(report, every_case=every_case)
    return EXIT_CODES[report.verdict]
