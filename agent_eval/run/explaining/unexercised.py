"""What no trial used, so that cases may pass untested: the gateway, a tool, a reply."""

from collections.abc import Iterator

from agent_eval.agents.agent import Names
from agent_eval.checks.tools import fits, forbidden_calls
from agent_eval.config.cases import Case
from agent_eval.config.suites import EffectiveSuite
from agent_eval.core import text
from agent_eval.core.finding import Finding
from agent_eval.core.trial import CaseKey, Exercised, TrialSummary
from agent_eval.plan.negative_checks import bare, misspelt, never_fails
from agent_eval.run.sampling.comparison import Comparison


def unused_gateways(comparison: Comparison) -> tuple[list[Finding], list[str]]:
    """The errors, and the notes. Without a request, no tool call and no cost would be seen, and every check
    against them would pass. Base may go around the gateway: that must not stop the change that fixes it."""
    findings, notes = [], []
    for runner in comparison.suites:
        name, agent = runner.suite.name, runner.suite.config.agent
        heads = (pair.head.summary for pair in comparison.of_suite(name))
        if {head.offered_tools is None for head in heads if head} != {True}:
            continue
        if agent.gateways():
            findings.append(_gateway_unused(name, agent.gateways()[0].provider.upper()))
        if agent.uses_gateway_by_itself:
            notes.append(
                f"The agent{f' of {text.name(name)}' if name else ''} did not call its model "
                "through the gateway, as with a subscription or a cloud. So its requests were not seen, its "
                "cost is its own count, and the spend cap and rate limits applied only between trials."
            )
    return findings, notes


def _gateway_unused(suite: str | None, prefix: str) -> Finding:
    host = "GOOGLE_GEMINI" if prefix == "GEMINI" else prefix
    return Finding(
        gate="error",
        kind="gateway-unused",
        suite=suite,
        message="`agent.api` is set, but no trial on head called a model through the gateway.",
        fix=f"Have it take its address from `{host}_BASE_URL` and its key from `{prefix}_API_KEY`, "
        "as the provider's SDK does by default. Or remove `api`.",
    )


def never_exercised(comparison: Comparison) -> tuple[list[Finding], list[str]]:
    """The errors, and the notes."""
    findings: list[Finding] = []
    unmatched: dict[CaseKey, str] = {}
    unoffered: dict[str, CaseKey] = {}
    # A reply that several cases share need only be said in one.
    unsaid: dict[tuple[str, str], CaseKey] = {}
    said: set[tuple[str | None, str]] = set()
    cases = list(_cases(comparison))
    # In any suite, as several may share a case.
    tools = set[str]().union(*{trial.offered_tools or () for *_, trials in cases for trial in trials})
    for suite, key, case, trials in cases:
        if call := next(filter(None, (trial.unmatched_call for trial in trials)), None):
            unmatched[key] = call
        for number, reply in enumerate(case.replies, 1):
            if any(Exercised("reply", str(number)) in trial.exercised for trial in trials):
                said.add((reply.when, reply.say))
            elif reply.when and not reply.checks:  # Its checks would have failed.
                unsaid.setdefault((reply.when, reply.say), key)
        if suite.config.agent.declared_tools() is None and any(t.offered_tools is not None for t in trials):
            for name, meant in _unoffered(suite, case, tools):
                if meant and name not in unoffered:
                    findings.append(_misspelling(key, name, meant))
                unoffered.setdefault(name, key)
    lists = {
        "No entry of `fakes` matched, so the call failed": [(call, key) for key, call in unmatched.items()],
        "A reply was said in no trial, on either side. Check its `when`": [
            (reply[0], key) for reply, key in unsaid.items() if reply not in said
        ],
        "No request offered the model a tool that a check forbids": list(unoffered.items()),
    }
    return findings, [f"{lead}: {_in_cases(found)}." for lead, found in lists.items() if found]


def _in_cases(found: list[tuple[str, CaseKey]]) -> str:
    return text.listed([f"{text.name(what)} in {text.name(text.case_name(*key))}" for what, key in found], 5)


def _cases(comparison: Comparison) -> Iterator[tuple[EffectiveSuite, CaseKey, Case, list[TrialSummary]]]:
    for suite in comparison.suites:
        for key, entry in suite.cases.items():
            if trials := [t.summary for pair in comparison.pairs.get(key, ()) for t in pair if t.summary]:
                yield suite.suite, key, entry.case, trials


def _unoffered(suite: EffectiveSuite, case: Case, offered: set[str]) -> Iterator[tuple[str, str | None]]:
    """Each forbidden name that no request offered, with the offered one that it nearly matches."""
    agent, names = suite.config.agent, [pattern.name for pattern in forbidden_calls(case.all_checks)]
    known = {*offered, *case.fakes.names, *agent.tool_arguments()}
    for name in names:
        if any(fits(name, tool) for tool in known):
            continue
        # A framework may put a server's name before a tool's. A program's log has its own spelling of both.
        if agent.is_own_code:
            prefixed = (tool for tool in sorted(offered) if tool.endswith((f"__{name}", f".{name}")))
            meant = next(prefixed, None) or misspelt(name, Names(offered))
        elif any(bare(tool) in (bare(name), bare(name.rpartition("__")[2])) for tool in offered):
            continue
        else:
            meant = misspelt(name, Names(offered))
        is_wrong = meant and set(name).isdisjoint("*?[") and not any(fits(each, meant) for each in names)
        yield name, meant if is_wrong else None


def _misspelling(key: CaseKey, name: str, meant: str) -> Finding:
    bad = never_fails("tool", name, f"Did you mean {text.name(meant)}?")
    return Finding(
        gate="error",
        kind="misspelt-tool",
        suite=key.suite,
        case=key.id,
        message=f"`tool_not_called` in `{key.id}` {bad.cause}",
        fix=bad.fix,
    )
