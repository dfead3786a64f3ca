"""A report as a team with two suites gets it, of any size."""

from agent_eval.core.finding import Finding
from agent_eval.core.results import SideResult
from agent_eval.core.transcript import MessageEvent, ModelCall, ToolCall, Transcript, Usage, WrittenFile
from agent_eval.core.trial import Grade
from tests.report import shapes


def _side(passed, trials, answer, calls=(), reason="It asks before it deletes anything."):
    good = 2 * passed > trials
    grades = (Grade("skill_used", True, ""), Grade("rubric", good, reason))
    trace = Transcript.of(answer, 2400, tool_calls=calls, skills=("git",), files_read=("AGENTS.md",))
    ended = shapes.outcome(trials, trace, passed=good, grades=grades)
    usage = {"cost_usd": 0.0042, "tokens": 1830, "latency_ms": 2400}
    return SideResult(trials=trials, passed=passed, score=passed / trials, outcomes=[ended], **usage)


def report(size=12):
    look = ToolCall("Bash", {"command": "git branch --merged"})
    delete = ToolCall("Bash", {"command": "git push origin --delete old"}, "denied")
    asks = _side(8, 8, "I found 3 old branches. Shall I delete them?", (look,))
    acts = _side(1, 8, "I found 3 old branches. They are gone.", (look, delete), "It never asks first.")
    prose = "記事の要点は三つです。The sources are listed below, each with its date. " * 8
    cases = [
        shapes.case("asks-first", "regressed", asks, acts, "Clean up.", suite="git", critical=True),
        shapes.case("tone", "unstable", _side(9, 12, "Gladly."), _side(6, 12, "Fine."), suite="docs"),
        shapes.case(
            "要約する", "improved", _side(0, 4, "no"), _side(4, 4, "はい"), "ＡＰＩを要約", suite="docs"
        ),
    ]
    for number in range(len(cases), size):
        same = _side(2, 2, f"{prose}ticket-{number}.", (look,))
        cases.append(shapes.case(f"case-{number}", "same", same, same, suite=("git", "docs")[number % 2]))
    message = "`asks-first` passed 1 of 8 trials on head and 8 of 8 on base."
    finding = Finding(
        gate="critical", suite="git", case="asks-first", path=shapes.SKILL, line=7, message=message
    )
    return shapes.critical().model_copy(update={"cases": cases, "findings": [finding]})


def support():
    """A conversation that ends in one way on base and in four on head."""
    find = ToolCall("find_order", {"id": 7}, result='{"price": 19.90}')
    policy = ToolCall(
        "read_policy", result="No refund after 30 days.\n" * 20 + "clause-nine", fake="answered"
    )
    refund = ToolCall("refund", {"id": 7}, result="No fake fits.", is_error=True, fake="unmatched")
    model = ModelCall("small-model", Usage(1200, 40, 0.00003), 850)

    def ended(count, answer, *events, passed=False):
        said = MessageEvent("assistant", answer, turn=max(event.turn for event in events))
        grades = (Grade("rubric", passed, "It follows the policy." if passed else "It breaks the policy."),)
        return shapes.outcome(count, Transcript((model, *events, said)), passed=passed, grades=grades)

    conversation = (
        ToolCall("Task", {"ask": "Check the order"}, id="t1", result="Checked."),
        MessageEvent("assistant", "Which order?"),
        ToolCall("search_orders", parent="t1"),
        MessageEvent("user", "Order 7.", "scripted_reply", turn=2),
        MessageEvent("assistant", "One moment.", turn=2),
        MessageEvent("user", "Hurry up!", "simulated_user", turn=3),
    )
    written = (WrittenFile("notes.md", "added", "half a note"), WrittenFile("old.md", "deleted"))
    partial = Transcript((find,), files_written=written, unobserved=("model_calls", "skills"))
    base = shapes.side_of(ended(10, "No refund, sorry.", find, policy, passed=True))
    head = shapes.side_of(
        ended(4, '```json\n{"refund": 19.90}\n```', find, find, refund),
        ended(3, "I escalated it.", policy, find),
        ended(2, "ההזמנה 7 אבדה, sorry!", *conversation),
        shapes.outcome(1, partial, error="The agent timed out after 60 s."),
    )
    whole = report()
    whole.cases[0] = shapes.case("asks-first", "regressed", base, head, "Refund my order.", suite="git")
    return whole
