"""Says what was written, and what is left to do."""

import json
from collections.abc import Iterable, Iterator

from agent_eval.agents.registry import FACTS
from agent_eval.agents.trying import Problem
from agent_eval.authoring.init.cases import STARTER_ID
from agent_eval.authoring.init.own_agent import NO_RUN
from agent_eval.authoring.init.paths import pattern_for
from agent_eval.authoring.init.scan import RepositoryScan
from agent_eval.authoring.init.setup import Setup, key_names
from agent_eval.config.loading import Rules
from agent_eval.core.options import DEFAULT_CONFIG
from agent_eval.core.text import count, name, names
from agent_eval.github.events import DEFAULT_CHECK_NAME
from agent_eval.plan import probes
from agent_eval.repo.patterns import Patterns
from agent_eval.report.console import plain, print_lines, sentence, titled

_EXAMPLES = 3


def show(setup: Setup, rules: Rules) -> None:
    problems = list(setup.seen.problems(rules.suites[None].config.agent)) if setup.seen else []
    seen = [*setup.seen.facts()] if setup.seen else []
    seen += [line for problem in problems for line in problem.cause.split("\n")]
    sections: dict[str, Iterable[str]] = {
        "Set-up": _facts(setup, rules),
        "Tried against a scripted model": seen,
        "Existing evals": _skill_evals(setup, rules),
        "Next": (f"{number}. {step}" for number, step in enumerate(_steps(setup, rules, problems), 1)),
    }
    print_lines(titled(f"Wrote, in {setup.original.git.folder}", map(plain, sorted(setup.files)))[1:])
    for title, sentences in sections.items():
        print_lines(titled(title, map(sentence, sentences)))


def _facts(setup: Setup, rules: Rules) -> Iterator[str]:
    if not setup.agent:
        yield f"`{DEFAULT_CONFIG}` was there, and is unchanged."
        return
    config, kind, own = rules.suites[None].config, setup.agent.type, setup.own
    which = f"your own code in {name(own.entry)}" if own else f"`{kind}`, on {name(setup.agent.model_name)}"
    yield f"The agent is {which}. Watched: {names(config.paths, 4)}."
    if own:
        installed = f"Each side is installed with {name(own.setup)}. " if own.setup else ""
        yield f"{installed}To gate a coding agent instead, use `--agent`."
    if setup.first_instructions:
        start = f"No instructions or skills were found, so `{setup.first_instructions}` is a start."
        yield f"{start} Files that git ignores do not count."
    if kind == "chat":
        yield "`chat` gives a model the instructions and skills. It runs no commands, hooks or MCP servers."
    if plugins := config.agent.plugin_folders():
        yield f"It loads the plugins in {names(plugins, _EXAMPLES)}, and runs their hooks and MCP servers."
    if kind in FACTS and FACTS[kind].needs_user_namespaces and setup.workflow:
        where = "on the runner itself and allows user namespaces there"
        yield f"For {FACTS[kind].title}'s sandbox, the workflow runs {where}."
    if kind in FACTS:
        yield from _other_programs(RepositoryScan(setup.original), kind)
    if unloaded := [skill.name for skill in setup.unloaded_skills]:
        yield f"This agent never loads {count(len(unloaded), 'skill')}: {names(unloaded, _EXAMPLES)}."
    if setup.starter:
        shows = f"{name(setup.starter_skill.name)} loads" if setup.starter_skill else "the agent answers"
        yield f"The starter case shows only that {shows}. It protects no rule yet."
    if config.untested:
        untested = Patterns(config.untested)
        bare = sum(bool(untested.matching(setup.original.file(skill.path) or "")) for skill in setup.skills)
        among = f", with {bare:,} of the agent's {count(len(setup.skills), 'skill')}" if bare else ""
        yield f"`untested` lists {count(len(config.untested), 'path')}{among}. No case evaluates those."
    yield (
        "Probes are on: the judge drafts cases from each diff, which can stop a change that no case covers. "
        f"{probes.cost(config.probes, config.trials)} `probes: 0` turns them off."
    )
    if not setup.workflow:
        yield "A workflow runs the gate already, and is unchanged. `agent-eval doctor` checks that it fits."


def _other_programs(scan: RepositoryScan, kind: str) -> Iterator[str]:
    """Offers a suite for each that has files which the chosen program does not read."""
    read = {scan.tree.file(path) for path in scan.read_by(kind)}
    suites: dict[str, dict[str, object]] = {}
    for other in scan.programs:
        if unread := [path for path in scan.meant_for(other) if scan.tree.file(path) not in read]:
            suites[other] = {"agent": {"type": other}, "paths": list(dict.fromkeys(map(pattern_for, unread)))}
    if suites:
        yield (
            f"There are also files for {' and '.join(FACTS[each].title for each in suites)}. "
            f"To run the cases there too, take those out of `untested`, and add "
            f"`suites: {json.dumps({kind: {}} | suites)}`"
        )


def _skill_evals(setup: Setup, rules: Rules) -> Iterator[str]:
    evals = setup.skill_evals
    if evals.files:
        config = rules.suites[None].config
        calls = 2 * sum(case.first_trials(config.trials) for case in evals.cases)
        yield f"Used in place: {count(len(evals.cases), 'case')} in {count(len(evals.files), 'file')}."
        yield (
            f"The first pull request runs them all, in at least {calls:,} agent calls and the judge's. "
            f"It is red if one fails today, or at `max_spend_usd` (${config.max_spend_usd:g})."
        )
        yield 'To get to green, give each eval that fails today the key `"known_failing": "REASON"`.'
        yield "To start without them, delete the new files and run `agent-eval init --no-skill-evals`."
    for problem in list(evals.unreadable.values())[:_EXAMPLES]:
        yield f"Left out: {problem}"
    if more := list(evals.unreadable)[_EXAMPLES:]:
        yield f"Also left out: {names(more, _EXAMPLES)}."
    if setup.other_evals:
        yield f"Not used: {names(setup.other_evals)}. `agent-eval import` converts several formats."


def _steps(setup: Setup, rules: Rules, problems: list[Problem]) -> Iterator[str]:
    action, own, keys = setup.action, setup.own, key_names(rules)
    if setup.workflow and not action.is_known:
        yield (
            f"`{action}` in the new workflows is a placeholder, and cannot run. "
            "Replace it with the action's real address, at a full commit SHA."
        )
    elif setup.workflow and not action.is_pinned:
        yield f"In the new workflows, pin the action: replace `@{action.ref}` with a full commit SHA."
    if own and own.run == NO_RUN:
        yield f"In `{DEFAULT_CONFIG}`, write a `run` that reads the input on stdin and prints the answer."
    yield from (f"In `{DEFAULT_CONFIG}`: {problem.fix}" for problem in problems)
    if own and (problems or not setup.seen):
        yield f"`agent` in `{DEFAULT_CONFIG}` is a guess. Try it, with no key: `agent-eval doctor --try`"
    own_server = setup.agent and setup.agent.base_url
    if own_server:
        yield f"See that the job can reach {name(own_server)}."
    for key in keys:
        add = "If that server wants a key, add" if own_server else "Add"
        yield f"{add} the repository secret {key}: `gh secret set {key}`"
    if not setup.original.commit:
        yield "Make a first commit, and push it. The gate compares each change with the default branch."
    try_it = f"With {' and '.join(keys)} set, try" if keys and not own_server else "Try"
    which = f"--case {STARTER_ID}" if setup.starter else "--all"
    yield f"{try_it} it here: `agent-eval run {which}`"
    if setup.original.commit:
        yield "Commit these files, open a pull request, and merge it."
    yield (
        f"Make `{DEFAULT_CHECK_NAME}` a required check in the default branch's ruleset (Settings, Rules). "
        "If you take pull requests from forks, require `agent-eval gate` instead."
    )
    if setup.starter:
        yield f"In `{setup.starter}`, add a case for a rule that matters."
