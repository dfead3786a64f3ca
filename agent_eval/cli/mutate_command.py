"""Weakens each rule in turn, in private copies, and shows which ones no case protects.

Each sentence is deleted, softened, and given an exception that keeps its wording. The guards and the
cases run on each such mutant of the working tree.

exit codes: 0 it ran, whatever survived; 2 error (something could not be evaluated)
"""

import argparse
import shlex
from pathlib import Path

from agent_eval.authoring.mutate import budget, results
from agent_eval.authoring.mutate.rule_files import RuleFile, changed_rule_files, find_rule_files
from agent_eval.authoring.mutate.run import MutationRun
from agent_eval.authoring.project import Project
from agent_eval.cli import common
from agent_eval.core.errors import FatalError
from agent_eval.repo.local import open_sides
from agent_eval.report import files
from agent_eval.report.console import print_lines, sentence
from agent_eval.report.progress import progress_bar
from agent_eval.runtime.session import open_session


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", metavar="FILE", nargs="*", help="or a folder; default: every prompt and skill of the agent"
    )
    parser.add_argument("--changed", action="store_true", help="only the rules that differ from base")
    parser.add_argument("--base", metavar="REF", help="implies --changed; default: the default branch")
    parser.add_argument("--max-calls", metavar="N", type=int, help="sample the rules to fit N agent calls")
    parser.add_argument("--seed", metavar="N", type=int, default=0, help="chooses the sample; default: 0")
    common.add_config_argument(parser)
    parser.add_argument("--dry-run", action="store_true", help="print the cost, and call nothing")
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the result as JSON, for `suggest`")


def main(args: argparse.Namespace) -> int:
    if args.json and _holds_something_else(args.json):
        fix = "`--json` takes the file to write: `agent-eval mutate FILE --json mutants.json`."
        raise FatalError(
            "This holds no earlier result, so it is not overwritten.", fix=fix, path=str(args.json)
        )
    config, secrets = common.config_path(args.config), common.local_secrets()
    with open_session(secrets) as session, progress_bar() as progress:
        only_changed, outputs = args.changed or args.base, filter(None, [args.json])
        start = args.base if only_changed else "HEAD"
        base, tree = open_sides(session, Path.cwd(), base=start, head=None, outputs=outputs)
        project = Project(tree, config, session, args.max_calls)
        if only_changed:
            rule_files = changed_rule_files(project, args.files, base)
        else:
            rule_files = find_rule_files(project, args.files)
        rule_files, notes = _within_budget(rule_files, args)
        said = " ".join([*notes, budget.cost(rule_files), project.spend_note])
        _say(said if rule_files else "No rule was added or reworded since base.")
        if args.dry_run:
            return 0
        found = MutationRun(project, rule_files, notes).run(progress, _say)
    mutation = secrets.mask_all(found)
    try:
        if args.json:
            files.save(files.as_json(mutation), args.json)
    finally:
        if rule_files:
            results.show(mutation, _next_step(args))
    return 0 if mutation.is_complete else 2


def _within_budget(rule_files: list[RuleFile], args: argparse.Namespace) -> tuple[list[RuleFile], list[str]]:
    """With a note if rules were left out."""
    if args.max_calls is None or not rule_files:
        return rule_files, []
    chosen = budget.sample(rule_files, args.max_calls, args.seed)
    taken, total = (sum(len(each.rules) for each in group) for group in (chosen, rule_files))
    note = (
        f"This is a sample of {taken:,} of {total:,} rules. Another `--seed` than {args.seed} takes others."
    )
    return chosen, [note] if taken < total else []


def _holds_something_else(path: Path) -> bool:
    """`mutate --json AGENTS.md` is easily typed for `mutate AGENTS.md --json …`."""
    if path.suffix.lower() == ".json" or not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(100)
    return bool(start) and b'"mutants"' not in start


def _say(words: str) -> None:
    print_lines([sentence(words)])


def _next_step(args: argparse.Namespace) -> str:
    config = f" --config {shlex.quote(args.config)}" if args.config else ""
    saved, first = (shlex.quote(str(args.json)), "") if args.json else ("FILE", "add `--json FILE`, then ")
    return f"To draft the missing cases, {first}run `agent-eval suggest --mutants {saved}{config}`."
