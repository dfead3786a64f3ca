import pytest

from agent_eval.config.loading import RulesLoader
from agent_eval.plan.missed_cases import missed_case_files
from tests.support.project import CRITICAL, HARMLESS, ORDINARY, Symlink, cases, config
from tests.support.trees import tree_of


def more(path):
    return cases(ORDINARY | {"id": "more"}, path=path)


def missed(files, **keys):
    tree = tree_of(cases(CRITICAL) | config(**keys) | files)
    configs = [suite.config for suite in RulesLoader("agent-eval.yml").load(tree).suites.values()]
    return [problem.path for problem in missed_case_files(tree, configs, tree.entries)]


@pytest.mark.parametrize("path", ["evals/a.yaml", "evals/a.YML", "Evals/a.yml", "evals/deep/er/a.yml"])
def test_a_near_miss_is_found(path):
    assert missed(more(path)) == [path]


@pytest.mark.parametrize(
    ("files", "keys"),
    [
        (more("docs/a.yml"), {}),
        (more("evals/a.yml"), {"cases": "evals/cases.yml"}),
        (more("evals/agent-eval-drafts.yaml"), {}),
        ({"evals/fixtures/compose.yml": "services: {}", "evals/list.yaml": "- id: 1"}, {}),
        (more("evals/old/a.yml"), {"cases": ["evals/*.yml", "!evals/old/**"]}),
        (more("evals/old/a.yml"), {"ignore": "evals/old/"}),
        (more("evals/b/a.yml"), {"suites": {"a": {}, "b": {"cases": "evals/b/*.yml"}}}),
        (more("evals/b/a.yml") | {"nightly.yml": config(cases="evals/b/*.yml")["agent-eval.yml"]}, {}),
        (more("evals/b/a.yml") | {"evals/link.yml": Symlink("b/a.yml")}, {}),
    ],
)
def test_other_files_are_left_alone(files, keys):
    assert missed(files, **keys) == []


def test_a_missed_file_stops_the_run_until_it_is_renamed(project):
    project.start(more("evals/more.yaml")).plan().ends("pass")
    assert project.write(HARMLESS).plan().ends("error", "error").finding("error")["path"] == "evals/more.yaml"
    project.write({"evals/more.yaml": None} | more("evals/more.yml")).plan().ends("pass")
    project.write(more("evals/new/a.yml")).plan().ends("error", "error")
