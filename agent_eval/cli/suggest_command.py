"""Has the judge model draft cases, and tries each before offering it.

  agent-eval suggest                 cases that pass before your change and fail after it
  agent-eval suggest --intended      cases that pass after it and fail before
  agent-eval suggest FILE            cases for a skill or prompt as it is, and for what triggers a skill
  agent-eval suggest --mutants JSON  cases that catch what survived `agent-eval mutate --json JSON`

The drafts go to a new file, for you to review. Nothing joins the suite by itself.

exit codes: 0 it ran, whatever was found; 2 error
"""

import argparse
from pathlib import Path

from agent_eval.authoring.project import Project
from agent_eval.authoring.suggest import output, topics
from agent_eval.authoring.suggest.run import SuggestRun, cost
from agent_eval.cli import common
from agent_eval.core.errors import FatalError
from agent_eval.repo.local import open_sides
from agent_eval.repo.tree import Tree
from agent_eval.report.console import print_lines, sentence
from agent_eval.report.progress import progress_bar
from agent_eval.runtime.session import open_session


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="*", help="or a folder; default: the changed files")
    parser.add_argument("--mutants", metavar="JSON", type=Path, help="draft for the mutants that survived")
    parser.add_argument("--base", metavar="REF", help="the change starts here; default: the default branch")
    parser.add_argument("--intended", action="store_true", help="the change is meant: describe what it does")
    common.add_config_argument(parser)
    parser.add_argument("--out", metavar="FILE", type=Path, help="a new file; default: agent-eval-drafts.yml")


def main(args: argparse.Namespace) -> int:
    is_for_change = not args.files and not args.mutants
    if not is_for_change and (args.base or args.intended):
        cause = "`--base` and `--intended` are about a change, and do not go with FILE or `--mutants`."
        raise FatalError(cause, fix="Give one or the other.")
    config, secrets = common.config_path(args.config), common.local_secrets()
    with open_session(secrets) as session:
        start = args.base if is_for_change else "HEAD"
        base, head = open_sides(session, Path.cwd(), base=start, head=None)
        project = Project(head, config, session)
        chosen = _topics(args, project, base)
        if not chosen:
            print("No mutant survived, so there is nothing to draft.")
            return 0
        run, path = SuggestRun(project, chosen), output.destination(args.out, project)
        print_lines([sentence(cost(chosen, project))])
        with progress_bar() as progress:
            found = run.run(progress)
        if found.suggestions:
            output.save(found.suggestions, path, session)
        output.show(found, path, session)
    return 2 if found.errors else 0


def _topics(args: argparse.Namespace, project: Project, base: Tree) -> list[topics.Topic]:
    if args.mutants:
        return topics.of_survivors(project, args.mutants, args.files)
    if args.files:
        chosen, cause = topics.of_files(project, args.files), "There is no prompt or skill in that folder."
    else:
        chosen = topics.of_change(project, base, intended=args.intended)
        cause = "No file that reaches the agent differs from base."
    if not chosen:
        raise FatalError(cause, fix="Name a FILE that is under `paths`, or give `--mutants`.")
    return chosen
