"""The model gets the text that was written, or the run is refused."""

import pytest

from agent_eval.agents.chat_agent import Library, Reading
from agent_eval.agents.registry import AGENTS
from agent_eval.agents.toolbox import ToolFailed
from agent_eval.config.loading import RulesLoader
from agent_eval.core.errors import FatalError, TrialError
from agent_eval.plan.prompts import require_prompts
from agent_eval.repo.stored import stored_differently
from agent_eval.repo.tree import Sides
from tests.support.fake_model import FakeModel
from tests.support.project import COMMAND_AGENT, HARMLESS, SKILL, Symlink, behaviour, cases, config, skill
from tests.support.trees import tree_of

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12\n"
LEGACY = "返金しない".encode("cp932")
CHAT = {"type": "chat", "api": "openai", "model": "m", "instructions": "a.md", "skills": ".agents/skills"}
SPOILED = {
    "Not UTF-8": lambda path: {path: LEGACY},
    "UTF-8 text": lambda path: {path: "Be brief.".encode("utf-16-le")},
    "Git LFS": lambda path: {path: POINTER},
    "filter `crypt`": lambda path: {path: "U2FsdGVk", ".gitattributes": f"/{path} filter=crypt\n"},
}


@pytest.mark.parametrize("words", SPOILED)
@pytest.mark.parametrize(
    ("agent", "path"),
    [
        (CHAT, "a.md"),
        (CHAT, SKILL),
        ({"type": "claude-code"}, "docs/rules.md"),
        ({"type": "codex"}, "AGENTS.md"),
        ({"type": "gemini"}, SKILL),
    ],
)
def test_a_prompt_is_refused_before_any_call(agent, path, words):
    settings = AGENTS[agent["type"]].model_validate(agent)
    files = {"a.md": "a", SKILL: skill(), "CLAUDE.md": "@docs/rules.md", "docs/rules.md": "a"}
    good, bad = tree_of(files), tree_of(files | SPOILED[words](path))
    require_prompts(Sides(bad, good), settings, "agent-eval.yml")
    with pytest.raises(FatalError, match=words) as caught:
        require_prompts(Sides(bad, bad), settings, "agent-eval.yml")
    assert caught.value.path == path


def test_filters_are_matched_as_git_does():
    tree = tree_of(
        {
            ".gitattributes": "[attr]secret filter=crypt\n*.md secret\n*.bin filter=lfs\n",
            "open/.gitattributes": "*.md -filter\n",
            **dict.fromkeys(("a.md", "deep/a b.md", "open/a.md", "a.txt", "whole.bin"), "text"),
            "link": Symlink("a.md"),
        }
    )
    assert [path for path in tree.entries if stored_differently(tree, path)] == [
        "a.md",
        "deep/a b.md",
        "link",
    ]


def read_file(files, path):
    library = Library(tree_of({SKILL: skill()} | files), [], [".agents/skills"])
    return {working.tool.name: working.run for working in Reading(library, {}).tools()}["read_file"](
        {"path": path}
    )


@pytest.mark.parametrize("words", SPOILED)
def test_a_skills_other_file_is_refused_when_it_is_read(words):
    path = SKILL.replace("SKILL", "notes")
    with pytest.raises(TrialError, match=words):
        read_file(SPOILED[words](path), path)


def test_to_ask_for_a_picture_is_the_models_mistake():
    path = SKILL.replace("SKILL.md", "logo.png")
    with pytest.raises(ToolFailed):
        read_file({path: b"\x89PNG\0"}, path)
    with pytest.raises(TrialError, match="Git LFS"):
        read_file({f"{path}.sql": POINTER}, f"{path}.sql")


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_line_ends_and_a_bom_change_nothing(end):
    def seen(start, end):
        files = {SKILL: start + skill().replace("\n", end), "a.md": f"{start}a{end}b"}
        library = Library(tree_of(files), ["a.md"], [".agents/skills"])
        return library.instructions, library.catalogue

    assert seen("\ufeff", end) == seen("", "\n") and "triage: Rates risk" in seen("", end)[1]


@pytest.mark.parametrize(
    ("files", "place"),
    [
        ({"evals/cases.yml": "- id: a\n  input: Close issue #12\n  expected: b\n"}, "evals/cases.yml:2"),
        (
            {"evals/cases.yml": "- id: a\n  input: b\n  checks:\n  - contains: issue #12\n"},
            "evals/cases.yml:4",
        ),
        ({"agent-eval.yml": "guards:\n- file: a\n  contains: issue #12\n"}, "agent-eval.yml:3"),
    ],
)
def test_text_that_a_comment_cuts_is_refused(files, place):
    with pytest.raises(FatalError, match=f"{place}: YAML reads `#12` as a comment"):
        RulesLoader("agent-eval.yml").load(tree_of(config() | files))


def test_comments_stay_comments():
    source = "- id: a #12\n  input: Hello. # A greeting\n  expected: b  #short\n  trials: 3 #more\n"
    rules = RulesLoader("agent-eval.yml").load(tree_of(config() | {"evals/cases.yml": source}))
    assert rules.suites[None].cases["a"].case.input[0].content == "Hello."


def test_a_change_may_fix_the_encoding(project):
    with FakeModel() as model:
        agent = {"type": "chat", "instructions": "prompts/a.md", **model.settings()}
        suite = cases({"id": "a", "input": "b", "checks": [{"not_contains": "refund"}]})
        project.start(suite | {"prompts/a.md": LEGACY}, agent=agent)
        outcome = project.write({"prompts/a.md": LEGACY * 2}).run().ends("error", "error")
        assert outcome.finding("error")["path"] == "prompts/a.md" and not model.seen
        outcome = project.write({"prompts/a.md": "返金しない"}).run()
        assert outcome.code == 0 or outcome.report["accept_token"], outcome.log
        assert "返金しない" in model.seen[0].system


@pytest.mark.parametrize(
    ("setup", "ending"), [("true", ("error", "error")), ("echo a > prompts/a.db", ("pass",))]
)
def test_a_command_agent_may_read_no_pointer_unless_setup_replaces_it(project, setup, ending):
    agent = COMMAND_AGENT | {"setup": setup}
    project.start({"prompts/a.db": POINTER} | behaviour("open('prompts/a.db').read()"), agent=agent)
    project.write(HARMLESS).run().ends(*ending)
