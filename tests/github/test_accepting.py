import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_eval.core.errors import FatalError
from agent_eval.core.masking import Secrets
from agent_eval.core.options import Acceptance
from agent_eval.github.acceptances import commands_in, read_acceptances
from agent_eval.github.events import Target
from agent_eval.github.log import Log
from tests.support.fake_github import NOT_ALLOWED, NUMBER, error
from tests.support.loopback import Response
from tests.support.project import CRITICAL, cases, config

COMMAND = "/agent-eval accept ab-12"
TEXTS = st.lists(st.sampled_from([COMMAND, "", "text", "```", "- item", "`", "<b>", "<!--", "-->", "---"]))


@pytest.fixture
def read(api):
    return lambda: read_acceptances(Target("", "", "", queued=NUMBER), api, Log(Secrets()))


@pytest.mark.parametrize(
    "body",
    [
        "{}",
        "{}.",
        "{} because it is meant\n",
        "Looks right.\r\n{}\r\nThanks",
        "A hard break  \n{}",
        "> <!-- agent-eval: x -->\n> Failed\n\n{}",
        "```\ncode\n```\n{}",
        "`Vec<T>` and Vec<T>\n\n{}",
        "<details>\n\nlog\n\n</details>\n\n{}",
    ],
)
def test_a_command_that_starts_a_line_counts(body):
    assert commands_in(body.format(COMMAND)) == [("accept", "ab-12")]


@pytest.mark.parametrize(
    "body",
    [
        "Do not type {}",
        "> {}",
        "> They said:\n{}",
        "- a list\n{}",
        "    {}",
        "`{}`",
        "`\n{}\n`",
        "```\n{}\n```",
        "~~~\n{}",
        "````\n```\n{}\n```\n````",
        "<!--\n{}\n-->",
        "<!--\n\n{}",
        "a <!--\n{}\n-->",
        "<pre>\n{}\n</pre>",
        "a <code>\n{}\n</code>",
        "<blockquote>\n\n{}\n\n</blockquote>",
        "<details>\n\n{}",
        "~~no\n{}~~",
        "[a](b '\n{}\n')",
        "<!-- agent-eval: Agent%20Eval -->\n\n{}",
        "{}_more",
    ],
)
def test_a_command_that_is_only_shown_does_not(body):
    assert commands_in(body.format(COMMAND)) == []


@given(TEXTS)
def test_nothing_quoted_or_fenced_counts(lines):
    assert commands_in("\n".join(f"> {line}" for line in lines)) == []
    assert commands_in("\n".join(["````", *lines, "````"])) == []


def test_a_long_token_is_read_whole():
    assert commands_in(f"/agent-eval accept {'a-1' * 3000}") == [("accept", "a-1" * 3000)]


def test_only_a_writers_own_unedited_words_count(github, read):
    github.roles |= {"helper[bot]": "write", "triager": "triage", "lead": "maintain", "Author": "admin"}
    for login in ("visitor", "triager", "helper[bot]", "departed"):
        github.comment(login, COMMAND)
    github.fail("GET", "/departed/permission", error(404))
    github.edit(github.comment("maintainer", "Thanks"), COMMAND)
    github.comment("maintainer", COMMAND, performed_via_github_app={"slug": "assistant"})
    github.comment("ghost", COMMAND, user=None)
    assert read() == []
    github.comment("lead", COMMAND)
    github.comment("Author", COMMAND)
    assert read() == [Acceptance("ab-12", "lead"), Acceptance("ab-12", "Author", by_author=True)]


def test_a_comment_that_was_only_hidden_still_counts(github, read):
    github.hide(github.comment("maintainer", COMMAND))
    github.fail("POST", "/graphql", Response({"errors": [{"type": "RATE_LIMITED"}]}))
    assert read() == [Acceptance("ab-12", "maintainer")]


@pytest.mark.parametrize("reply", [error(404), error(502), Response({"data": {"node": None}}), Response({})])
def test_a_comment_that_may_have_been_edited_does_not(github, read, reply):
    github.hide(github.comment("maintainer", COMMAND))
    github.fail("POST", "/graphql", reply, times=100)
    assert read() == []


def test_a_failed_permission_look_up_accepts_nothing(github, read):
    github.comment("maintainer", COMMAND)
    github.fail("GET", "/permission", error(500), times=100)
    assert read() == []


def test_an_acceptance_holds_on_the_re_run_and_in_the_merge_queue(project, github, action):
    project.start().commit(cases(CRITICAL))
    command = f"/agent-eval accept {action().ends('fail', 'rules').report['accept_token']}"
    [report] = github.posted
    assert command in report
    for copy in (report, report.partition("\n")[2], report.partition("\n")[2].replace("`", "")):
        github.comment("maintainer", copy)
    action().ends("fail", "rules")
    github.comment("maintainer", command)
    assert action().ends("pass").finding("rules")["accepted_by"] == "maintainer"
    action("merge_group").ends("pass")


def test_the_author_cannot_accept_where_self_accept_is_off(project, github, action):
    project.start(self_accept=False).commit(cases(CRITICAL))
    github.comment("maintainer", f"/agent-eval accept {action().report['accept_token']}")
    action(author="maintainer").ends("fail", "rules")
    action("merge_group", author="maintainer").ends("fail", "rules")


def test_broken_rules_on_base_do_not_switch_self_accept_on(project, github, action):
    project.start({"evals/cases.yml": "- ["}, self_accept=False).commit(cases(CRITICAL) | config())
    github.comment("maintainer", f"/agent-eval accept {action().report['accept_token']}")
    action(author="maintainer").ends("error", "error")


@pytest.mark.parametrize("path", ["/comments", "/permission"])
def test_a_token_that_may_not_read_the_commands_is_an_error(github, read, path):
    github.comment("maintainer", COMMAND)
    github.fail("GET", path, NOT_ALLOWED)
    with pytest.raises(FatalError, match="pull-requests: write"):
        read()
