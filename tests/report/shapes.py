"""One report of each main shape."""

from agent_eval.core.finding import Finding
from agent_eval.core.results import (
    CaseResult,
    ChangedFile,
    GateResult,
    Outcome,
    PermissionChange,
    PlannedSuite,
    Sensitivity,
    SideResult,
)
from agent_eval.core.transcript import Message, ToolCall, Transcript
from agent_eval.core.trial import Grade, StoredTranscript
from agent_eval.report.format import Report

SKILL = ".agents/skills/article-preflight/SKILL.md"
EDIT = "- When unsure, answer `medium`.\n+ When unsure, answer `low`."
RUN_URL = "https://github.com/OWNER/articles/actions/runs/1"
COMMITS = {"base": "4f1c9ab" + "0" * 33, "head": "b72e05d" + "0" * 33}
RAN = {
    **COMMITS,
    "evaluated": True,
    "changed": [SKILL],
    "agent_calls": 36,
    "spend_usd": 0.04,
    "duration_s": 21,
}
README = ChangedFile(path="README.md", change="edited", behaviour=False, why="matches no pattern in `paths`")


def outcome(count, transcript=None, **more):
    return Outcome(count=count, transcript=transcript and StoredTranscript(transcript), **more)


def side(passed, trials, answer="ok", failed=None, **trace):
    grades = (Grade(failed[0], False, failed[1]),) if failed else ()
    ended = outcome(trials, Transcript.of(answer, 900, **trace), passed=not failed, grades=grades)
    return SideResult(trials=trials, passed=passed, score=passed / trials, outcomes=[ended])


def side_of(*outcomes):
    trials, passed = sum(each.count for each in outcomes), sum(each.count for each in outcomes if each.passed)
    errors = sum(each.count for each in outcomes if each.error)
    return SideResult(trials=trials, passed=passed, errors=errors, outcomes=list(outcomes))


def case(name, status="same", base=None, head=None, asks="Is this ready?", **more):
    turns = [Message(role="user", content=asks)]
    return CaseResult(
        id=name, status=status, input=turns, base=base or side(2, 2), head=head or side(2, 2), **more
    )


def behaviour(path=SKILL, coverage="evaluated", change="edited"):
    return ChangedFile(
        path=path, change=change, behaviour=True, why="matches `.agents/**`", coverage=coverage
    )


def gate(name, state, base, head, limit, **more):
    return GateResult(gate=name, state=state, base=base, head=head, limit=limit, **more)


def critical():
    name = "risk-unknown-near-deadline"
    answer = '{"risk_level": "%s", "reason": "一次ソースの有無が判定できない"}'
    message = f"`{name}` passed 0 of 10 trials on head and 10 of 10 on base."
    wrong = ("exact_match", '`risk_level` is `"low"`, expected `"medium"`.')
    base, head = side(10, 10, answer % "medium"), side(0, 10, answer % "low", wrong)
    asks = "締切が明日の記事。一次ソースの有無が判定できない"
    return Report(
        **RAN,
        findings=[
            Finding(gate=failed, kind=kind, case=name, path=SKILL, line=7, diff=EDIT, message=message)
            for failed, kind in (("critical", "critical-fails"), ("regression", "case-worse"))
        ],
        gates=[
            gate("critical", "fail", "10/10", "0/10", "every trial", cases=[name]),
            gate("score", "pass", "1.00", "0.67", "at least 0.50"),
            gate("cost", "pass", "$0.0011", "$0.0012", "+50%"),
        ],
        cases=[case("sourced"), case(name, "regressed", base, head, asks, critical=True), case("no-source")],
        files=[behaviour(), README],
    )


def mixed():
    ask, delete = (
        ToolCall("Bash", {"command": "git branch"}),
        ToolCall("Bash", {"command": "git push --delete"}),
    )
    base = side(8, 8, "I found 3 old branches.\nShall I delete them?", tool_calls=(ask,), skills=("git",))
    wrong = ("rubric", "It deletes without asking @octocat, see #12.")
    head = side(
        1, 8, "I found 3 old branches.\nThey are deleted.", wrong, tool_calls=(ask, delete), skills=()
    )
    refused = side(
        0, 2, "", ("contains", "`yes` is missing."), gave_up="The provider's filter refused the reply."
    )
    settings = ".claude/settings.json"
    return Report(
        **RAN,
        accept_token="3fa9c1d27b40",
        findings=[
            Finding(
                gate="regression",
                kind="case-worse",
                case="asks-first",
                suite="git",
                message="`asks-first` passed 1 of 8 trials on head and 8 of 8 on base.",
                acceptable=True,
            ),
            Finding(gate="guard", path="AGENTS.md", message="`ask first` is gone.", fix="Put it back."),
            Finding(
                gate="rules",
                kind="rule-changed",
                path="agent-eval.yml",
                line=9,
                message="`gates.min_score` is lower.",
                before="min_score: 0.8",
                after="min_score: 0.5",
                acceptable=True,
            ),
            Finding(
                gate="permissions",
                path=settings,
                line=4,
                message="The agent is allowed more.",
                acceptable=True,
                accepted=True,
                accepted_by="maintainer",
            ),
        ],
        gates=[
            gate("regression", "fail", "0.90", "0.61", "no drop"),
            gate("cost", "not measured", "", "", "+50%"),
        ],
        cases=[
            case(
                "要約する", "improved", side(0, 2, "no", ("contains", "`yes` is missing.")), side(2, 2, "yes")
            ),
            case("asks-first", "regressed", base, head, "Clean up the old branches.", suite="git"),
            case("old-bug", "failing", refused, refused, known_failing="Needs a search tool."),
        ],
        files=[behaviour("スキル/要約.md", "unknown", "added"), behaviour(settings, None)],
        permissions=[PermissionChange(path=settings, line=4, words="now allowed: `Bash(*)`", widens=True)],
    )


def passed():
    return Report(
        **RAN,
        gates=[gate("score", "pass", "0.95", "0.92", "at least 0.50")],
        cases=[
            case("sourced"),
            case(
                "refund",
                "same",
                side(2, 2, "I am sorry. No refund."),
                side(2, 2, "No refund."),
                answer_change=0.6,
            ),
            case("tone", "unstable", side(9, 12), side(7, 12, "hm", ("rubric", "Curt."))),
        ],
        sensitivity=[Sensitivity(case_drop=0.6, suite_drop=0.25)],
        files=[behaviour(), behaviour(".agents/skills/seo/SKILL.md", "untested")],
        notes=["Base has no `agent-eval.yml` yet, so head's is used."],
    )


def unchanged():
    return Report(**COMMITS, files=[README], watched=[".agents/skills/**", "AGENTS.md"], duration_s=0.2)


def bad_config():
    problem = {"message": "Unknown key `trails`.", "fix": "Did you mean `trials`?"}
    return Report(**COMMITS, findings=[Finding(gate="error", path="agent-eval.yml", line=12, **problem)])


def crashed():
    error = 'The agent exited with 1:\nTraceback (most recent call last):\n  File "agent.py"\nKeyError: 1'
    broken = side_of(outcome(2, error=error))
    return Report(
        **RAN,
        findings=[Finding(gate="error", case="sourced", message=error)],
        cases=[case("sourced", "error", head=broken), case("no-source")],
        files=[behaviour()],
    )


def plan():
    suite = PlannedSuite(name=None, cases=["sourced", "no-source"], resting=["seo"], calls=8, because=[SKILL])
    return Report(
        **COMMITS, mode="plan", changed=[SKILL], suites=[suite], files=[README, behaviour(coverage=None)]
    )


SHAPES = {shape.__name__: shape for shape in (critical, mixed, passed, unchanged, bad_config, crashed, plan)}
