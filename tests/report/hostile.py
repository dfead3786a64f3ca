"""Reports in which every text is chosen to do harm."""

from hypothesis import strategies as st

from agent_eval.core.finding import Finding
from agent_eval.core.results import GateResult, PermissionChange, Sensitivity
from agent_eval.core.transcript import ToolCall, Transcript
from agent_eval.report.format import Report
from tests.report.shapes import behaviour, case, outcome, side, side_of

PIECES = [
    *"`|\\$*_~#@&<>[]()!:-+=. \t\n\rあa1",
    *("```", "~~~", "`" * 90, "`" * 300, "\n\n", "\n```\n", "\\|", "\n| --- |\n", "\n# ", "\n- ", "\n    "),
    *("</details>", "</summary>", "</code>", "<!--", "<img src=x>", "&#64;", "&lt;", "[^1]", "[x]: y"),
    *("[a](b)", "![a](b)", "https://example.com", "www.example.com", "me@example.com", "$x$", "$$"),
    *("@octocat", "@org/team", "#12", "GH-12", "org/repo#1", ":smile:", "a5c3785ed8d6"),
    *("\x1b[31m", "\x00", "\x85", "\u202e", "\u2066", "\u2028", "\u200b", "\u200d", "\U000e0041"),
    *(
        "::error::",
        "\n::stop-commands::x",
        "##[error]",
        "#`#[",
        "[bold]",
        "[/]",
        "\n/agent-eval accept abc\n",
    ),
]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


def report_of(first, second):
    call = ToolCall(first, {second: first}, result=second, id=first, parent=second)
    base = side(2, 2, first, tool_calls=(call,), skills=(first,))
    head = side(0, 2, second, (first, second), tool_calls=(), skills=(second,), gave_up=first)
    broken = side_of(
        outcome(1, error=f"x{second}{first}"), outcome(1, Transcript.of(first, tool_calls=[call]))
    )
    other = behaviour(second).model_copy(update={"behaviour": False, "why": first})
    return Report(
        evaluated=True,
        base=first,
        head=second,
        accept_token="abc",
        findings=[
            Finding(
                gate="regression",
                message=first,
                case=second,
                path=first,
                fix=second,
                diff=first,
                acceptable=True,
            ),
            Finding(
                gate="rules", message=second, before=first, after=second, accepted=True, accepted_by=first
            ),
        ],
        gates=[GateResult(gate="score", suite=first, state="fail", base=first, head=second, limit=first)],
        cases=[
            case(second, "regressed", base, head, first, known_failing=second),
            case(first, "unstable", broken, head, second, suite=f"s{second}"),
            case(f"other {first}"),
            case(f"failing {first}", "failing", head, side(0, 2, first, (first, f"x{second}"))),
            case(f"reworded {first}", "same", base, side(2, 2, second), answer_change=1),
        ],
        sensitivity=[Sensitivity(suite=first, case_drop=1, suite_drop=None)],
        files=[behaviour(first, "untested"), other],
        permissions=[PermissionChange(path=second, words=first, widens=True)],
        notes=[first, second],
    )


reports = st.builds(report_of, texts, texts)


def hidden_characters(output):
    return set(output) & set("\x00\x1b\r\x85\u202e\u2066\u2028\u200b\U000e0041")
