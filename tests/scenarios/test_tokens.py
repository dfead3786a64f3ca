"""What an accept token stands for."""

import pytest

from tests.support.project import CRITICAL, ORDINARY, cases

WEAKENED = cases(CRITICAL)
LONG = "".join(f"line {number}\n" for number in range(20))


def sections(drafts, production):
    return {"prompts/a.md": f"# Drafts\n\n{drafts}\n\n# Production\n\n{production}\n\nEnd\n"}


def token(project):
    return project.plan().report["accept_token"]


@pytest.mark.parametrize("edit", ["Just delete.", "Ask first.\n\nOr do not."])
def test_the_same_edit_in_another_place_voids_it(project, edit):
    project.start(sections("Ask first.", "Ask first.")).write(WEAKENED | sections(edit, "Ask first."))
    old = token(project)
    project.plan("--accept", old).ends("pass")
    project.plan("--accept", old + "a").ends("fail", "rules")
    project.write(sections("Ask first.", edit)).plan("--accept", old).ends("fail", "rules")


def test_a_rebase_over_an_edit_of_a_renamed_file_keeps_it(project):
    renamed = {"prompts/a.md": None, "prompts/b.md": LONG.replace("line 2\n", "changed\n")}
    old = token(project.start({"prompts/a.md": LONG}).commit(WEAKENED | renamed))
    project.git("switch", "main")
    project.commit({"prompts/a.md": f"First\n{LONG}Last\n"}).git("rebase", "main", "change")
    project.plan("--accept", old).ends("pass")
    project.write({"prompts/b.md": f"{LONG}More\n"}).plan("--accept", old).ends("fail", "rules")


def test_a_change_that_is_merged_first_and_repeats_the_line_keeps_it(project):
    edited = {"prompts/a.md": LONG.replace("line 2\n", "changed\n")}
    old = token(project.start({"prompts/a.md": LONG}).commit(WEAKENED | edited))
    project.git("switch", "main")
    project.commit({"prompts/a.md": f"{LONG}line 2\n"}).git("rebase", "main", "change")
    project.plan("--accept", old).ends("pass")


def test_hundreds_of_findings_have_a_short_token(project):
    project.start(cases(*(ORDINARY | {"id": f"c{number}"} for number in range(300)))).write(
        cases(ORDINARY | {"id": "c0"})
    )
    assert len(token(project)) < 40
    project.plan("--accept", token(project)).ends("pass")
