"""Which edits of a `setup` script need a trial that reads a difference."""

import pytest

from agent_eval.repo.tree import Sides
from agent_eval.run.coverage.setup_scripts import only_its_log_differs, stays_in_workspace
from tests.support.project import cases
from tests.support.trees import tree_of


@pytest.mark.parametrize(
    ("line", "coverage", "gates"),
    [
        ("echo Ready.", None, ()),
        ("mkdir -p logs && date > logs/built", "untested", ()),
        ("echo 'In 14 days!' > index", "evaluated", ()),
        ("echo Never. > index", "evaluated", ("critical", "regression")),
        ("echo 'In 14 days!' > {shared}", "missing", ("coverage",)),
    ],
)
def test_a_line_is_added(project, tmp_path, line, coverage, gates):
    (shared := tmp_path / "shared").touch()
    agent = {"type": "command", "setup": "sh setup.sh", "run": f"cat index {shared}"}
    suite = cases({"id": "a", "input": "go", "checks": [{"contains": "14 days"}], "critical": True})
    script = "echo 'In 14 days.' > index\n"
    project.start(suite | {"setup.sh": script}, agent=agent, blame=False)
    run = project.write({"setup.sh": script + line.format(shared=shared)}).run()
    assert run.gates - {"score"} == set(gates), run.log
    assert [file["coverage"] for file in run.report["files"]] == [coverage]


@pytest.mark.parametrize(
    ("setup", "old", "new", "is_exempt"),
    [
        ("sh s.sh", "python load.py", 'set -eu\necho "Loading $NAME" >&2\npython load.py', True),
        ("python s.py", "load('a')", "for n in 1, 2: pass", False),
        ("python s.py", "if a:\n load()", "if a:\n print('Loading')\n load()", True),
        ("python s.py", "print('a', file=db)", "print('b', file=db)", False),
        ("python s.py", "print(load('a'))", "print(load('b'))", False),
        ("./s.sh && npm ci", "#!/bin/sh\npip install a", "#!/bin/sh\npip install -q a b", True),
        ("sh s.sh | psql", "echo a", "echo b", False),
        ("sh s.sh && python load.py", "echo a > rows", "echo b > rows", False),
        ("sh s.sh", "echo a | psql", "echo b | psql", False),
        ("sh s.sh", "echo a; psql -c a", "echo a; psql -c b", False),
        ("sh s.sh", "{\n  echo a\n} | psql", "{\n  echo b\n} | psql", False),
        ("sh s.sh", "psql <<E\necho a\nE", "psql <<E\necho b\nE", False),
        ("sh s.sh", "cp a $STORE", "cp b $STORE", False),
        ("sh s.sh", "cp a ../../store", "cp b ../../store", False),
        ("sh s.sh", "echo a >/srv/store", "echo b >/srv/store", False),
        ("psql -f s.sh", "echo a", "echo b", False),
    ],
)
def test_what_may_reach_a_shared_store_is_not_exempt(setup, old, new, is_exempt):
    path = "s.py" if "s.py" in setup else "s.sh"
    sides = Sides(tree_of({path: old}), tree_of({path: new}))
    assert (only_its_log_differs(sides, path, setup) or stays_in_workspace(sides, path, setup)) is is_exempt
