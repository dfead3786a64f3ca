"""Builds a scratch repository with one skill, and runs the real gate on five changes to it.

The agent and the judge are small stand-in programs, so no key or network is needed.
Exits 0 if all five verdicts are the right ones.
"""

import argparse
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.table import Table

from agent_eval.cli.common import local_secrets
from agent_eval.core.errors import FatalError
from agent_eval.core.options import Options
from agent_eval.demo import repository, stand_in_judge
from agent_eval.pipeline import evaluate
from agent_eval.repo.local import open_sides
from agent_eval.report import terminal
from agent_eval.report.format import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--keep", metavar="DIR", type=Path, help="build the repository here, to play with")


def main(args: argparse.Namespace) -> int:
    if args.keep and args.keep.exists() and any(args.keep.iterdir()):
        raise FatalError("The folder is not empty.", fix="Name a new one.", path=str(args.keep))
    with (
        tempfile.TemporaryDirectory(prefix="agent-eval-demo-") as scratch,
        stand_in_judge.serve() as judge_url,
    ):
        return _demonstrate((args.keep or Path(scratch)).absolute(), judge_url)


def _replayed(folder: Path) -> Report:
    """Records the refactoring's base, as a push to the default branch would, and judges it."""
    edit = repository.REFACTORING
    with tempfile.TemporaryDirectory(prefix="agent-eval-demo-") as cache:
        options = Options(cache=Path(cache), on_default_branch=lambda commit: True)
        sides = partial(open_sides, folder=folder, base=edit.base)
        evaluate(partial(sides, head=edit.base), replace(options, remember=True), local_secrets())
        return evaluate(partial(sides, head=edit.branch), options, local_secrets()).report


def _demonstrate(folder: Path, judge_url: str) -> int:
    repository.build(folder, judge_url)
    console = Console(markup=False, highlight=False)
    console.print('A skill says "fall back to medium", and a wording guard checks that it does.')
    console.print(
        "The agent and the judge are stand-ins: small programs that read the skill. The rest is real."
    )
    summary, all_right = Table("Change", "Wording guard", "agent-eval", "As it should be"), True
    for edit in repository.EDITS:
        console.print()
        console.rule(edit.title, align="left")
        report = evaluate(
            partial(open_sides, folder=folder, base=edit.base, head=edit.branch), Options(), local_secrets()
        ).report
        terminal.show(report)
        gates = {finding.gate for finding in report.findings}
        right = edit.stopped_by in gates if edit.stopped_by else report.evaluated and not gates
        right &= edit.stopped_by == "guard" or "guard" not in gates
        all_right &= right
        guard = "stops it" if "guard" in gates else "lets it through"
        summary.add_row(edit.title, guard, report.verdict, "yes" if right else "NO")
    console.print()
    console.rule(repository.REFACTORING.title, align="left")
    terminal.show(report := _replayed(folder))
    right = report.verdict == "pass" and report.model_calls == 0 < report.replayed_calls
    all_right &= right
    verdict = f"{report.verdict}, {report.model_calls} model calls"
    summary.add_row(repository.REFACTORING.title, "lets it through", verdict, "yes" if right else "NO")
    console.print()
    console.print(summary)
    return 0 if all_right else 1
