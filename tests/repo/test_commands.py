import pytest

from agent_eval.repo.commands import invocations, named_files
from agent_eval.repo.tasks import tasks_run
from tests.support.trees import tree_of

TREE = tree_of(dict.fromkeys(["a.py", "data.txt", "my file.sh", "tools/b.py", "tools/__init__.py"], ""))


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("python3 -S a.py data.txt", {"a.py": True, "data.txt": False}),
        ("X=1 uv run ./a.py --in=data.txt", {"a.py": True, "data.txt": False}),
        ("grep -q x data.txt&&sh 'my file.sh'", {"data.txt": False, "my file.sh": True}),
        ("cd tools && python b.py", {"tools/b.py": True}),
        ("python -m tools.b <data.txt", {"tools/b.py": True, "data.txt": False}),
        ('bash -c "python a.py"', {"a.py": True}),
        ('"$CLAUDE_PROJECT_DIR"/tools/b.py', {"tools/b.py": True}),
        ("echo it's a.py", {"a.py": False}),
        ("python missing.py", {}),
        ('echo "$(cat data.txt)" `sh a.py`', {"data.txt": False, "a.py": True}),
        ("curl --data @data.txt", {"data.txt": False}),
        ("grep -L x *.py", {"a.py": False}),
        ('for f in *.sh; do grep x "$f"; done', {"my file.sh": False}),
        ("python -m unittest discover -s tools", {"tools/b.py": True, "tools/__init__.py": True}),
        (
            "pytest tools/b.py::test_b a.py; cat data.txt",
            {"tools/b.py": True, "a.py": True, "data.txt": False},
        ),
        ("ruff check tools", {}),
        ('test $(grep -c "" data.txt) -lt 9', {"data.txt": False}),
        (r"""grep -e '|' -e ";" data.txt -e \( a.py""", {"data.txt": False, "a.py": False}),
        ("grep -q $(echo a; sh a.py) data.txt", {"a.py": True, "data.txt": False}),
        ("diff <(python a.py) data.txt", {"a.py": True, "data.txt": False}),
        ("$(which python) a.py; sh $(pwd)/tools/b.py", {"a.py": True, "tools/b.py": True}),
        ("cd tools && x=$(python b.py)>log;./a.py", {"tools/b.py": True, "a.py": True}),
        ("until nohup python a.py; do sudo ./tools/b.py; done", {"a.py": True, "tools/b.py": True}),
        ("# Don't run `./tools/b.py`.\ncat data.txt\npython a.py", {"data.txt": False, "a.py": True}),
        ("grep -q 'Run `tools/b.py`' data.txt", {"data.txt": False}),
        ("""sh -c 'echo "$(python a.py)"'""", {"a.py": True}),
        ("cd tools; case $x in '') ;; esac", {}),
        ("case $x in\n*.py|*.sh) ;;\nesac", {"a.py": False, "my file.sh": False}),
        ("case $x in b) ./a.py;; esac", {"a.py": True}),
        ("cat <<E\nIt's wrong.\nE\npython a.py", {"a.py": True}),
        ("./my*.sh", {"my file.sh": True}),
        ("test $(wc -c <data.txt) -lt $((32 * 1024))", {"data.txt": False}),
        ("cat <<E\n*.py is code.\nE", {"a.py": False}),
        ("$PYTHON a.py data.txt", {"a.py": True, "data.txt": False}),
        ('env A=1 "${X:-python3}" -m tools.b; $VENV_PY -S a.py', {"tools/b.py": True, "a.py": True}),
        ("$PYTEST a.py tools/b.py", {"a.py": True, "tools/b.py": True}),
        ("$MYPY tools a.py; python $SCRIPT data.txt", {"a.py": False, "data.txt": False}),
    ],
)
def test_files_among_a_commands_words(command, found):
    assert dict(named_files(command, TREE, thorough=True)) == found


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("pytest src", {"src/test_app.py", "src/tests/helper.py"}),
        ("node --test src", {"src/test_app.py", "src/tests/helper.py"}),
        ("python src", {"src/app.py", "src/test_app.py", "src/tests/helper.py"}),
    ],
)
def test_a_test_runner_runs_only_the_tests_of_a_folder(command, found):
    tree = tree_of(dict.fromkeys(["src/app.py", "src/test_app.py", "src/tests/helper.py"], ""))
    assert {named.path for named in named_files(command, tree, thorough=True)} == found


@pytest.mark.parametrize(
    ("command", "calls"),
    [
        ("cd a && A=1 /usr/bin/gh pr merge 1 >log 2>&1", ["pr merge 1"]),
        ("""bash -lc 'gh a; sh -c "gh b"'""", ["a", "b"]),
        ("timeout -s KILL 9s env -i A=1 gh a | xargs -I {} gh b {}", ["a", "b {}"]),
        ("""echo "it's $(gh a 'b')" `gh c`; eval "gh d" """, ["a b", "c", "d"]),
        ("# Don't wait; gh a\ngh b '#1' # gh c", ["b #1"]),
        ("cat <<'EOF' | gh a -F -\nDon't run `gh b`.\ngh c\nEOF\ngh d", ["a -F -", "d"]),
        ("git commit -m \"$(cat <<'EOF'\nUse `gh a`\n/usr/bin/gh b\nEOF\n)\" && gh c", ["c"]),
        (r"""echo 'Run `gh a` or $(gh b)' "or \`gh c\`" """, []),
        ("gh a -b '' -t ';' -c; $(pwd)/gh d $(pwd) e", ["a -b  -t ; -c", "d $ e"]),
        ("command -v gh; ls /usr/bin/gh; sudo apt install gh; grep -c 'gh a' f", []),
    ],
)
def test_the_programs_that_a_command_starts(command, calls):
    started = invocations(command)
    assert [" ".join(rest) for program, *rest in started if program.rpartition("/")[2] == "gh"] == calls


@pytest.mark.parametrize(
    ("command", "bodies"),
    [
        ("make lint", ["TOOL = ruff", "lint:\nruff src"]),
        ("make check", ["TOOL = ruff", "check: lint", "lint:\nruff src"]),
        ("make", ["TOOL = ruff", "check: lint", "docs:\nmkdocs", "lint:\nruff src"]),
    ],
)
def test_the_tasks_that_a_command_runs(command, bodies):
    tree = tree_of({"Makefile": "TOOL = ruff\ncheck: lint\nlint:\n\t@$(TOOL) src\ndocs:\n\tmkdocs\n"})
    assert tasks_run(command, "Makefile", tree) == bodies


def test_a_broken_package_file_counts_whole():
    assert tasks_run("npm test", "package.json", tree_of({"package.json": "{ broken"})) == ["{ broken"]
