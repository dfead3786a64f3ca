"""Each limit through the real command line, under a cap on memory and CPU time."""

import json
import sys
from resource import RLIMIT_CPU, RLIMIT_DATA

import pytest

from agent_eval.cli.main import main
from agent_eval.core import limits
from agent_eval.core.limits import MIB
from tests.support.fake_model import FakeModel
from tests.support.loopback import Response
from tests.support.project import HARMLESS, ORDINARY, ROOT, Project, Symlink, behaviour, cases, config

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a cap on memory."),
]

MEMORY_BYTES, CPU_SECONDS = 512 * MIB, 20
CASE_FILE = "evals/cases.yml"
ONE_CASE = cases(ORDINARY)[CASE_FILE]


class Capped(Project):
    memory_bytes = MEMORY_BYTES

    def cli(self, *args, **how):
        return super().cli(*args, limits={RLIMIT_DATA: self.memory_bytes, RLIMIT_CPU: CPU_SECONDS}, **how)


@pytest.fixture
def project(tmp_path):
    return Capped(tmp_path)


def refuses(outcome, words):
    outcome.ends("error", "error")
    assert words.lower() in "{message} {fix}".format(**outcome.finding("error")).lower(), outcome.log


def file_of(size):
    return {CASE_FILE: ONE_CASE.ljust(size, "#")}


def expecting(value):
    return {CASE_FILE: f"- id: a\n  input: b\n  expected: {{key: {value}}}\n"}


def nested(depth):
    lists = depth - 2
    return expecting("[" * lists + "]" * lists)


def aliased(item, times, again):
    """`item`, `times * again` times over."""
    return expecting(f"[&list [&item {item}{', *item' * (times - 1)}]{', *list' * (again - 1)}]")


def wide_and_deep(count):
    lists = limits.NESTING - 4
    return expecting("[" * lists + "1," * count + "]" * lists)


def mappings(thousands):
    return aliased("{}", 1000, thousands)


def tool_names(count):
    return {CASE_FILE: f"- {{id: a, input: b, checks: {{tool_called: [{'a,' * count}]}}}}\n"}


def many_cases(count, path=CASE_FILE):
    return {path: "".join(f"- {{id: {path[6]}{n}, input: a, expected: b}}\n" for n in range(count))}


def pattern(line):
    return config(ignore=[line])


def matching(regex):
    return cases({"id": "a", "input": "b", "checks": [{"regex": regex}]})


def chain(hops):
    """The case file, behind so many symlinks."""
    links = {f"hops/{hop}": Symlink(str(hop + 1)) for hop in range(1, hops)}
    return {CASE_FILE: Symlink("../hops/1"), **links, f"hops/{hops}": ONE_CASE}


def linked_folders(links):
    return {f"folder/{n}": "" for n in range(1000)} | {f"link{n}": Symlink("folder") for n in range(links)}


def fanned_out(levels):
    """Each level of folders has ten links to the next."""
    links = {f"l{level}/{n}": Symlink(f"../l{level + 1}") for level in range(levels) for n in range(10)}
    return links | {f"l{levels}/file": ""}


# What makes the files, a size that works, a size that is refused, and the words of the refusal.
RULES = {
    "file size": (file_of, limits.RULES_FILE_BYTES, limits.RULES_FILE_BYTES + 1, "limit of 8 MiB"),
    "nesting": (nested, limits.NESTING, limits.NESTING + 1, "more than 64 levels"),
    "values": (lambda n: aliased("1", 1000, n), 998, 1000, "more than 1,000,000 values"),
    "values nested deep": (wide_and_deep, 999_000, 1_000_000, "more than 1,000,000 values"),
    "mappings": (mappings, 199, 200, "a mapping counts as 5"),
    "tool names": (tool_names, limits.TOOL_NAMES, limits.TOOL_NAMES + 1, "more than 50,000 tools"),
    "expanded text": (lambda n: aliased("x" * 1024, 1024, n), 31, 32, "32 MiB of text"),
    "cases": (many_cases, limits.CASES, limits.CASES + 1, "More than 20,000 cases"),
    "trials": (lambda n: config(trials=n), limits.TRIALS, limits.TRIALS + 1, "to 1000"),
    "concurrency": (lambda n: config(concurrency=n), limits.CONCURRENCY, limits.CONCURRENCY + 1, "256"),
    "timeout": (lambda n: config(timeout_s=n), limits.TIMEOUT_SECONDS, limits.TIMEOUT_SECONDS + 1, "86400"),
    "braces": (lambda n: pattern("{a,b}" * n), 8, 9, "more than 256 patterns"),
    "wildcards": (lambda n: pattern("*q" * n), 8, 9, "more than 8 wildcards"),
    "regex repeats": (lambda n: matching(f"a{{{n}}}"), 100_000, 100_001, "more than 100,000 repeats"),
    "symlink hops": (chain, limits.SYMLINK_HOPS, limits.SYMLINK_HOPS + 1, "leads to no file"),
    "symlinked files": (linked_folders, 200, 201, "more than 200,000 files"),
}


@pytest.mark.parametrize("name", RULES)
def test_rules_within_a_limit_are_planned(project, name):
    files, within, _, _ = RULES[name]
    assert project.start(files(within)).plan("--all").ends("pass").report["suites"][0]["calls"]


@pytest.mark.parametrize("name", RULES)
def test_rules_past_a_limit_are_refused(project, name):
    files, _, past, words = RULES[name]
    refuses(project.start().write(files(past)).run(), words)


def laughs(levels):
    lists = (f"&a{level} [{', '.join([f'*a{level - 1}'] * 10)}]" for level in range(1, levels))
    return expecting(f"[&a0 ha, {', '.join(lists)}]")


FAR_PAST = {
    "nesting": (lambda: nested(1_000_000), "nest"),
    "regex repeats": (lambda: matching("((a{1000}){1000}){1000}"), "more than 100,000 repeats"),
    "aliases": (lambda: laughs(30), "more than 1,000,000 values"),
    "braces": (lambda: pattern("{a,b}" * 100), "more than 256 patterns"),
    "symlinked files": (lambda: fanned_out(30), "more than 200,000 files"),
    "cases in two files": (lambda: many_cases(10_001) | many_cases(10_000, "evals/more.yml"), "20,000 cases"),
}


@pytest.mark.parametrize("name", FAR_PAST)
def test_rules_that_would_never_finish_are_refused(project, name):
    files, words = FAR_PAST[name]
    refuses(project.start().write(files()).run(), words)


def test_a_case_file_is_refused_without_being_read_whole(project):
    project.start().commit(file_of(MEMORY_BYTES // 4))
    project.memory_bytes = MEMORY_BYTES // 4
    refuses(project.run("--head", "change", fork=False), "limit of 8 MiB")


def test_a_settings_file_past_the_limit_is_a_finding(project):
    def settings(size):
        return {".claude/settings.json": "{}".ljust(size)}

    project.start(untested=[".claude/**"])
    project.write(settings(limits.RULES_FILE_BYTES)).plan().ends("pass")
    outcome = project.write(settings(limits.RULES_FILE_BYTES + 1)).plan().ends("fail", "permissions")
    assert "limit of 8 MiB" in outcome.finding("permissions")["message"]


def checking(project, check, **keys):
    one = {"id": "a", "input": "b", "checks": [check]}
    return project.start(cases(one) | {"prompts/system.md": "Be brief."}, trials=1, **keys)


def test_an_answer_may_reach_its_limit_and_an_endless_one_is_cut_off(project):
    checking(project, {"contains": "low"})
    printed = "answer = 'low'.rjust({} - 1, 'x')"
    project.write(behaviour(printed.format(limits.ANSWER_BYTES))).run().ends("pass")
    refuses(project.write(behaviour(printed.format(limits.ANSWER_BYTES + 1))).run(), "limit of 1 MiB")
    refuses(project.write(behaviour("while True: print('x' * 10_000)")).run(), "limit of 1 MiB")


@pytest.mark.parametrize("file", ["'made.txt'", "os.environ['AGENT_EVAL_RESULT']"])
def test_a_file_that_the_agent_writes_may_reach_its_limit(project, file):
    def writing(size):
        return behaviour(f"pathlib.Path({file}).write_text('{{}}'.ljust({size}))")

    # Writing that much is slow on a busy machine.
    gates = {"max_latency_increase": "off"}
    checking(project, {"file": "made.txt", "contains": "{}"}, gates=gates).write({"made.txt": "{}"})
    project.git("switch", "main")
    project.commit().git("switch", "-C", "change")
    project.write(writing(limits.STREAM_BYTES)).run().ends("pass")
    refuses(project.write(writing(limits.STREAM_BYTES + 1)).run(), "limit of 32 MiB")


def test_a_model_may_fill_its_reply_and_its_answer(project):
    def reply(size):
        choice = {"message": {"content": "low"}, "finish_reason": "stop"}
        return Response(json.dumps({"choices": [choice]}).encode().ljust(size))

    with FakeModel() as model:
        agent = {"type": "chat", "instructions": ["prompts/system.md"], **model.settings()}
        checking(project, {"contains": "low"}, agent=agent).write({"prompts/system.md": "Be kind."})
        model.reply = lambda seen: reply(limits.STREAM_BYTES)
        project.run().ends("pass")
        model.reply = lambda seen: reply(limits.STREAM_BYTES + 1)
        refuses(project.run(), "more than 32 MiB")
        model.reply = lambda seen: "low".ljust(limits.ANSWER_BYTES + 1, "x")
        refuses(project.run(), "limit of 1 MiB")


def test_a_regex_that_backtracks_without_end_is_stopped(project, monkeypatch, capsys):
    checking(project, {"not_regex": "^(a|aa)+$"})
    project.write(behaviour("answer = 'a' * 20 + '!'")).run().ends("pass")
    # Each trial and each repeat of it would wait out the whole limit.
    monkeypatch.setattr(limits, "REGEX_SECONDS", 0.05)
    monkeypatch.chdir(project.write(behaviour("answer = 'a' * 100 + '!'")).path)
    assert main(["run"]) == 2
    assert "more than 0.05 s" in " ".join(capsys.readouterr().out.split())


def test_shards_are_limited_in_number_and_size(project):
    project.start().write(HARMLESS)
    assert project.run("--shard", f"{limits.SHARDS}/{limits.SHARDS}").code == 0
    too_many = project.run("--shard", f"1/{limits.SHARDS + 1}")
    assert too_many.code == 2
    assert "at most 256" in too_many.log
    with (huge := project.root / "shard.json").open("wb") as file:
        file.truncate(limits.SHARD_BYTES + 1)
    refuses(project.run(huge, command="merge"), "limit of 512 MiB")


def test_the_manual_gives_each_limit():
    page = (ROOT / "docs/reference/limits.md").read_text()
    for name, value in vars(limits).items():
        if name.isupper():
            spellings = (f"{value:,}", f"{value / 1024:g} KiB", f"{value / MIB:g} MiB")
            assert any(spelling in page for spelling in spellings), name
