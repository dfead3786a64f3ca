import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_eval.repo.patterns import Patterns, checked_pattern


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("./prompts/**", "prompts/a.md"),
        ("prompts/**.md", "prompts/x/a.md"),
        ("prompts/**.md", "prompts/a.md"),
        ("**.md", "x/a.md"),
        ("*.{md,txt}", "x/a.txt"),
        ("{a,b/{c,d}}/*.md", "b/d/e.md"),
        ("app/[id]/p.md", "app/[id]/p.md"),
        ("a[", "a["),
        ("#x.md", "#x.md"),
        ("**/*.md", "odd\nfolder/a.md"),
        ("prompts\\system.md", "prompts/system.md"),
        ("prompts//a.md", "prompts/a.md"),
        (".", "a/b"),
    ],
)
def test_spellings_match_what_they_mean(pattern, path):
    assert Patterns([pattern]).matching(path) == pattern


@pytest.mark.parametrize(("pattern", "path"), [("./a.md", "x/a.md"), ("prompts/**.md", "prompts/a.txt")])
def test_and_no_more(pattern, path):
    assert not Patterns([pattern]).matching(path)


def test_an_excluded_folder_takes_its_files_out():
    patterns = Patterns(["prompts/**", "!prompts/drafts/"])
    assert patterns.matching("prompts/a.md") and not patterns.matching("prompts/drafts/a.md")


def test_letter_case_is_forgiven_only_when_nothing_fits_as_typed():
    assert Patterns(["Prompts/**"], ["prompts/a.md"]).matching("prompts/a.md")
    assert not Patterns(["AGENTS.md"], ["AGENTS.md", "docs/agents.md"]).matching("docs/agents.md")


@pytest.mark.parametrize(("folder", "reached"), [("vendor", True), ("vendor/kit", True), ("other", False)])
def test_a_pattern_reaches_into_a_submodule(folder, reached):
    assert bool(Patterns(["vendor/kit/skills/*.md"]).reaching(folder)) == reached


@pytest.mark.parametrize("line", ["!", "../a", "{a,b}" * 40, "a*" * 100])
def test_a_pattern_that_matches_nothing_or_takes_too_long_is_refused(line):
    with pytest.raises(ValueError, match=r"no file|braces|wildcards"):
        checked_pattern(line)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patterns")
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    return folder


@settings(max_examples=60)
@given(
    pattern=st.lists(st.sampled_from(["a", "b", "*", "**", "*.md", "?", "[ab]"]), min_size=1, max_size=3),
    paths=st.lists(
        st.lists(st.sampled_from(["a", "b", "c.md"]), min_size=1, max_size=4), min_size=8, max_size=8
    ),
)
def test_nothing_that_git_matches_is_missed(repository, pattern, paths):
    (repository / ".gitignore").write_text("/".join(pattern))
    listed = "\n".join("/".join(path) for path in paths)
    by_git = subprocess.run(
        ["git", "check-ignore", "--stdin"], cwd=repository, input=listed, text=True, capture_output=True
    )
    assert all(Patterns(["/".join(pattern)]).matching(path) for path in by_git.stdout.split())
