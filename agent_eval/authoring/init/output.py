"""Says what was written, and what is left to do."""

from collections.abc import Iterator

from rich.text import Text

from agent_eval.authoring.init.cases import SKILL_EVALS, STARTER_ID
from agent_eval.authoring.init.draft import Draft, key_names
from agent_eval.config.loading import Rules
from agent_eval.core.options import DEFAULT_CONFIG
from agent_eval.core.text import count, name, names
from agent_eval.github.events import DEFAULT_CHECK_NAME
from agent_eval.repo.patterns import Patterns
from agent_eval.report.console import plain, print_lines, sentence, titled

_EXAMPLES = 3


def show(draft: Draft, rules: Rules) -> None:
    steps = (Text(f"{number}. ") + sentence(step) for number, step in enumerate(_steps(draft, rules), 1))
    written = titled(f"Wrote, in {draft.found.git.folder}", map(plain, sorted(draft.files)))
    facts = titled("Set-up", map(sentence, _facts(draft, rules)))
    evals = titled(f"The skills' own {SKILL_EVALS}", map(sentence, _skill_evals(draft, rules)))
    print_lines([*written[1:], *facts, *evals, *titled("Next", steps)])


def _facts(draft: Draft, rules: Rules) -> Iterator[str]:
    if not draft.agent:
        yield f"`{DEFAULT_CONFIG}` was there, and is unchanged."
        return
    config, kind = rules.suites[None].config, draft.agent.type
    yield f"The agent is `{kind}`, on {name(draft.agent.model_name)}. Watched: {names(config.paths, 4)}."
    if draft.first_instructions:
        start = f"No instructions or skills were found, so `{draft.first_instructions}` is a start."
        yield f"{start} Files that git ignores do not count."
    if kind == "chat":
        yield "`chat` gives a model the instructions and skills. It runs no commands, hooks or MCP servers."
    if plugins := getattr(config.agent, "plugins", None):
        yield f"It loads the plugins in {names(plugins, _EXAMPLES)}, and runs their hooks and MCP servers."
    if kind == "codex" and draft.workflow:
        yield "For Codex's sandbox, the workflow runs on the runner itself and allows user namespaces there."
    if unloaded := [skill.name for skill in draft.unloaded_skills]:
        yield f"This agent never loads {count(len(unloaded), 'skill')}: {names(unloaded, _EXAMPLES)}."
    if draft.starter:
        shows = f"{name(draft.starter_skill.name)} loads" if draft.starter_skill else "the agent answers"
        yield f"The starter case shows only that {shows}. It protects no rule yet."
    if config.untested:
        untested = Patterns(config.untested)
        bare = sum(bool(untested.matching(draft.found.file(skill.path) or "")) for skill in draft.skills)
        among = f", with {bare:,} of the agent's {count(len(draft.skills), 'skill')}" if bare else ""
        yield f"`untested` lists {count(len(config.untested), 'path')}{among}. Changes there go unevaluated."
    if not draft.workflow:
        yield "A workflow runs the gate already, and is unchanged. `agent-eval doctor` checks that it fits."


def _skill_evals(draft: Draft, rules: Rules) -> Iterator[str]:
    evals = draft.skill_evals
    if evals.files:
        config = rules.suites[None].config
        calls = 2 * sum(case.first_trials(config.trials) for case in evals.cases)
        yield f"Used in place: {count(len(evals.cases), 'case')} of {count(len(evals.files), 'skill')}."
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


def _steps(draft: Draft, rules: Rules) -> Iterator[str]:
    address, keys = draft.address, key_names(rules)
    if draft.workflow and not address.is_known:
        yield (
            f"`{address}` in `{draft.workflow}` is a placeholder, and cannot run. "
            "Replace it with the action's real address, at a full commit SHA."
        )
    elif draft.workflow and not address.is_pinned:
        yield f"In `{draft.workflow}`, pin the action: replace `@{address.ref}` with a full commit SHA."
    own_server = draft.agent and draft.agent.base_url
    if own_server:
        yield f"See that the job can reach {name(own_server)}."
    for key in keys:
        add = "If that server wants a key, add" if own_server else "Add"
        yield f"{add} the repository secret {key}: `gh secret set {key}`"
    if not draft.found.commit:
        yield "Make a first commit, and push it. The gate compares each change with the default branch."
    try_it = f"With {' and '.join(keys)} set, try" if keys and not own_server else "Try"
    which = f"--case {STARTER_ID}" if draft.starter else "--all"
    yield f"{try_it} it here: `agent-eval run {which}`"
    if draft.found.commit:
        yield "Commit these files, open a pull request, and merge it."
    yield (
        f"Make `{DEFAULT_CHECK_NAME}` a required check in the default branch's ruleset (Settings, Rules). "
        "If you take pull requests from forks, require `agent-eval gate` instead."
    )
    if draft.starter:
        yield f"In `{draft.starter}`, add a case for a rule that matters."
