"""Runs base against itself, and proposes settings from what it sees.

It shows which cases are flaky, what they cost, how long they take, and what drop a run can detect.

exit codes: 0 measured, 2 error (something could not be measured)
"""

import argparse
from pathlib import Path

from agent_eval.authoring.calibrate import output
from agent_eval.authoring.calibrate.agreement import examples_in
from agent_eval.authoring.calibrate.calibration import calibrate
from agent_eval.authoring.project import Project
from agent_eval.cli import common
from agent_eval.core import limits, text
from agent_eval.core.errors import FatalError
from agent_eval.repo.local import tip, working_tree
from agent_eval.report import files
from agent_eval.report.progress import progress_bar
from agent_eval.runtime.session import open_session


def add_arguments(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--base", metavar="REF", help="default: the default branch, if it has a config")
    which.add_argument("--working-tree", action="store_true", help="measure the working tree instead")
    common.add_config_argument(parser)
    parser.add_argument(
        "--trials", metavar="N", type=int, default=10, help="of each case on each side; default: 10"
    )
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the result as JSON")


def main(args: argparse.Namespace) -> int:
    if not 1 <= args.trials <= limits.TRIALS:
        raise FatalError(f"`--trials` is {args.trials}.", fix=f"Give a number from 1 to {limits.TRIALS:,}.")
    config, secrets = common.config_path(args.config), common.local_secrets()
    with open_session(secrets) as session, progress_bar() as progress:
        tree = None if args.working_tree else tip(session, Path.cwd(), args.base)
        if tree and (args.base or tree.file(config)):
            what = f"commit {tree.commit[:7]}"
        else:
            tree, what = working_tree(session, Path.cwd()), "the working tree"
        project = Project(tree, config, session)
        calls = 2 * args.trials * sum(len(suite_runner.cases) for suite_runner in project.suite_runners)
        print(f"Running {what} against itself, in {text.count(calls, 'agent call')}.", flush=True)
        if judged := sum(each.calls for suite in project.suite_runners for each in examples_in(suite)):
            print(f"The rubrics' examples take {text.count(judged * args.trials, 'judge call')}.", flush=True)
        measured = calibrate(project, args.trials, progress)
    calibration = secrets.mask_all(measured)
    output.show(calibration)
    if args.json:
        files.save(files.as_json(calibration), args.json)
    return 2 if calibration.errors else 0
