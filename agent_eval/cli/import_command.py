"""Converts another tool's cases into a new case file.

It reads promptfoo's configs and tests, a skill's evals and trigger sets, the data sets of openai/evals,
Inspect, LangSmith, DeepEval and pydantic-evals, logged conversations, and Claude Code's session logs.
Whatever cannot be carried over is listed, and stops the import.

exit codes: 0 written, 2 nothing was written
"""

import argparse
import sys
from pathlib import Path

from agent_eval.authoring.importing import formats
from agent_eval.authoring.importing.conversion import ImportOptions
from agent_eval.authoring.importing.writing import code_folder, write_new
from agent_eval.authoring.new_files import require_new
from agent_eval.core.errors import FatalError
from agent_eval.core.text import count
from agent_eval.report.console import plain, print_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="the other tool's file")
    parser.add_argument(
        "--out", metavar="CASES.yml", type=Path, required=True, help="a file that is not there yet"
    )
    parser.add_argument("--format", choices=formats.FORMATS, help="default: told from the content")
    parser.add_argument(
        "--skip-unsupported", action="store_true", help="leave out what cannot be carried over, and list it"
    )
    parser.add_argument(
        "--prompt",
        metavar="TEMPLATE",
        help="promptfoo, langsmith, pydantic-evals: the input, as in '{{question}}'",
    )
    parser.add_argument(
        "--grader",
        metavar="NAME",
        help="all but skill-evals: how answers are compared, such as exact or judge",
    )
    parser.add_argument("--rubric", metavar="TEXT", help="a criterion for a judge, added to every case")
    parser.add_argument(
        "--until", metavar="STEP", help="claude-session: the last step, by its number or its text"
    )
    parser.add_argument("--output-key", metavar="KEY", help="langsmith: the one key of `outputs` to check")
    parser.add_argument(
        "--skill", metavar="NAME", help="skill-evals: the skill, for a file outside its folder"
    )


def main(args: argparse.Namespace) -> int:
    require_new(args.out)
    if args.out.suffix.lower() not in (".yml", ".yaml"):
        raise FatalError("The cases are written as YAML.", fix="End the name in `.yml`.", path=str(args.out))
    name = args.format or formats.detect(args.file)
    choices = ImportOptions(args.prompt, args.grader, args.output_key, args.skill, args.rubric, args.until)
    conversion = formats.convert(args.file, name, choices, args.out)
    cases, losses = conversion.cases(), list(conversion.losses)
    print_lines(map(plain, losses), sys.stderr)
    if not cases:
        cause = "No case can be carried over." if losses else "The file holds no cases."
        raise FatalError(f"{cause} Nothing was written.", path=str(args.file))
    if losses and not args.skip_unsupported:
        raise FatalError(
            f"{count(len(losses), 'part')} cannot be carried over, so nothing was written.",
            fix="To import the rest, add `--skip-unsupported`.",
        )
    comments = [f"Imported from {args.file.name} ({name}).", *(f"Left out: {loss}" for loss in losses)]
    write_new(args.out, cases, comments, conversion.files)
    said = [f"Wrote {count(len(cases), 'case')} from {args.file} ({name}) to {args.out}."]
    if conversion.files:
        said.append(f"The code of the checks is in {code_folder(args.out)}. Commit it too.")
    if losses:
        whole = count(conversion.left_out, "whole case")
        said.append(f"The top of that file lists what was left out, with {whole}.")
    if any("rubric" in check for case in cases for check in case["checks"]):
        conversion.note("The `rubric` checks need a `judge` in the config.")
    print_lines(map(plain, [*said, *conversion.notes]))
    return 0
