"""The manual's examples load, its commands exist, and its links lead somewhere."""

import json
import re
import runpy
import shlex
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest
import yaml
from jsonschema import Draft7Validator
from markdown_it import MarkdownIt

from agent_eval.agents.registry import PROGRAMS
from agent_eval.authoring.editor_schemas import SCHEMAS
from agent_eval.checks.registry import CHECKS
from agent_eval.cli.main import COMMANDS, main
from agent_eval.config.case_files import parse_cases
from agent_eval.config.settings import SuiteConfig, TopLevel, parse_config
from agent_eval.core.gates import Gates
from agent_eval.models import defaults
from agent_eval.models.prices import list_tariff
from agent_eval.models.settings import ModelSettings
from agent_eval.repo.readers.yaml_reader import read_yaml
from tests.support.fake_model import FakeModel
from tests.support.project import ROOT

PAGES = sorted(
    page
    for each in ("*.md", "docs/**/*.md", "examples/README.md", "benchmarks/*.md")
    for page in ROOT.glob(each)
)
CONFIG_KEYS = {*SuiteConfig.model_fields, *TopLevel.model_fields}
LEAST_CONFIG = {"paths": "AGENTS.md", "cases": "evals/*.yml", "agent": {"type": "command", "run": "true"}}


class Block(NamedTuple):
    place: str
    text: str


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(language, pages=PAGES):
    return [
        Block(f"{page.relative_to(ROOT)}:{token.map[0] + 1}", token.content)
        for page in pages
        for token in tokens(page)
        if token.type == "fence" and token.info == language
    ]


def each(found):
    return pytest.mark.parametrize("block", found, ids=[block.place for block in found])


@cache
def schema(kind):
    return SCHEMAS[kind]()


def mistakes(kind, data):
    return [error.message for error in Draft7Validator(schema(kind)).iter_errors(data)]


@each(blocks("yaml"))
def test_a_yaml_example_loads_and_meets_the_editors_schema(block):
    data = yaml.safe_load(block.text)
    if isinstance(data, list) and {"id", "input"} & data[0].keys():
        assert parse_cases(read_yaml(block.place, block.text))
        assert mistakes("cases", data) == []
    elif isinstance(data, dict) and data.keys() & CONFIG_KEYS:
        rest = {key: value for key, value in LEAST_CONFIG.items() if key not in data}
        text = block.text + (yaml.safe_dump(rest) if rest else "")
        assert parse_config(read_yaml(block.place, text))
        assert mistakes("config", yaml.safe_load(text)) == []
    else:
        inputs = yaml.safe_load((ROOT / "action.yml").read_text())["inputs"]
        steps = (
            data
            if isinstance(data, list)
            else [s for job in data.get("jobs", {}).values() for s in job["steps"]]
        )
        ours = [step for step in steps if "agent-eval" in step.get("uses", "")]
        assert all(step.get("with", {}).keys() <= inputs.keys() for step in ours)


@each([block for block in blocks("sh") if re.search(r"^agent-eval ", block.text, re.MULTILINE)])
def test_a_command_example_uses_options_that_exist(block, capsys):
    for line in re.findall(r"^agent-eval (.*)", block.text.replace("\\\n", ""), re.MULTILINE):
        command, *words = shlex.split(line, comments=True)
        with pytest.raises(SystemExit, match="0"):
            main([command, "--help"])
        known = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
        assert {flag for word in words for flag in re.findall(r"^\[?(--[a-z-]+)", word)} <= known


@pytest.mark.parametrize("readme", ["README.md", "README.ja.md"])
def test_the_readmes_config_and_case_stop_change_b(readme, project):
    files = {re.match(r"# (\S+)", text)[1]: text for _, text in blocks("yaml", [ROOT / readme])}
    with FakeModel() as model:
        model.reply = lambda seen: json.dumps({"risk_level": "low" if "unless" in seen.system else "medium"})
        files["agent-eval.yml"] = files["agent-eval.yml"].replace(
            "type: chat", f"base_url: {model.url}, type: chat"
        )
        project.commit(files | {"AGENTS.md": "Fall back to medium."})
        project.write({"AGENTS.md": "Fall back to medium, please."}).run().ends("pass")
        run = project.write({"AGENTS.md": "Fall back to medium, unless it is urgent."}).run()
    run.ends("fail", "critical", "regression", "score")


DEFAULT_MODELS = {defaults.ANTHROPIC, defaults.OPENAI, defaults.GEMINI}
MODEL_NAME = re.compile(r"\b(?:claude-(?:haiku|sonnet|opus)|gemini|gpt)-[0-9][\w.-]*\w")


def test_the_manual_and_the_examples_name_only_the_default_models():
    """Models are retired, and a name that is written in one place is replaced everywhere."""
    # Measurements and history name the model that was used at the time.
    pages = [
        page
        for page in PAGES
        if not re.match("CHANGELOG|(docs/)?benchmarks", page.relative_to(ROOT).as_posix())
    ]
    others = {
        (str(path.relative_to(ROOT)), name)
        for path in (*pages, *ROOT.glob("examples/**/*.yml"))
        for name in MODEL_NAME.findall(path.read_text(encoding="utf-8"))
        if name not in DEFAULT_MODELS
    }
    assert others == set()


@pytest.mark.parametrize("name", sorted(DEFAULT_MODELS))
def test_a_default_model_has_a_price_so_that_the_spend_cap_holds(name):
    assert list_tariff(name)


@each([block for block in blocks("yaml", [ROOT / "docs/how-to/models.md"]) if "headers:" in block.text])
def test_a_recipe_works_for_the_agent_and_the_judge(block, project):
    (settings,) = yaml.safe_load(block.text).values()
    settings.pop("type", None)
    for name in ModelSettings(**settings).required_variables():
        project.env[name] = "dummy-key-0123456789"
    with FakeModel(key="dummy-key-0123456789") as model:
        settings["base_url"] = model.url + urlsplit(settings.get("base_url", "")).path
        model.reply = lambda seen: '{"reason": "It is.", "pass": true}' if "Criterion" in seen.user else "Hi."
        agent = {"type": "chat", "instructions": "AGENTS.md", **settings}
        config = LEAST_CONFIG | {"agent": agent, "judge": settings}
        cases = [{"id": "greets", "input": "Hello.", "checks": [{"rubric": "Is polite."}]}]
        files = {"agent-eval.yml": yaml.safe_dump(config), "evals/a.yml": yaml.safe_dump(cases)}
        project.commit(files | {"AGENTS.md": "Greet."}).write({"AGENTS.md": "Greet kindly."}).run().ends(
            "pass"
        )
    assert {"Criterion" in seen.user for seen in model.seen} == {True, False}
    assert all(request.headers[name] for request in model.requests for name in settings["headers"])


def anchors(page):
    found = tokens(page)
    titles = (found[index + 1].content for index, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title).strip().lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_somewhere(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    links = [link for child in inline if (link := child.attrs.get("href") or child.attrs.get("src"))]
    broken = []
    for link in (link for link in links if "://" not in link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("docs/reference/checks.md", CHECKS),
        ("docs/reference/config.md", [*CONFIG_KEYS, *Gates.model_fields]),
        ("docs/reference/commands.md", COMMANDS),
    ],
)
def test_the_manual_names_everything(page, names):
    text = (ROOT / page).read_text(encoding="utf-8")
    assert [name for name in names if not re.search(rf"(`|### ){name}\b", text)] == []


def quoted(page):
    return [
        child.content
        for token in tokens(page)
        for child in token.children or ()
        if child.type == "code_inline"
    ]


def test_the_flags_that_the_prose_names_exist():
    flags = set(re.findall(r"--[a-z-]+", (ROOT / "docs/reference/commands.md").read_text(encoding="utf-8")))
    ours = [
        text
        for page in ROOT.glob("docs/**/*.md")
        for text in quoted(page)
        if text.startswith(("--", "agent-eval "))
    ]
    named = {flag for text in ours for flag in re.findall(r"--\w[\w-]+", text)}
    assert named - flags == {"--auto_create_session"}  # Google ADK's.


def test_the_table_of_programs_has_their_own_names():
    page = (ROOT / "docs/how-to/skills-and-programs.md").read_text(encoding="utf-8")
    rows = [
        [re.findall(r"`(.+?)`", cell) for cell in line.split("|")[1:-1]]
        for line in re.findall(r"(?m)^\| `(?!type`).+", page)
    ]
    assert {row[0][0] for row in rows} == PROGRAMS.keys()
    for (kind,), _, folders, (shell,), file_tools, (argument,) in rows:
        program = PROGRAMS[kind].program
        assert set(folders) == {folder.partition("/")[0] for folder in program.skill_folders}
        assert "command" in program.tools[shell].split()
        assert all(argument in program.tools[tool].split() for tool in file_tools)


def test_the_generated_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs/generate_reference.py"))
    saved = {page: page.read_text(encoding="utf-8") for page in script["PAGES"]}
    assert {block[1] for block in script["BLOCK"].findall("".join(saved.values()))} == script[
        "WRITERS"
    ].keys()
    for page, text in saved.items():
        assert text == script["current"](page), "Run `make reference`."


@pytest.mark.parametrize("kind", SCHEMAS)
def test_the_saved_schema_is_current(kind):
    Draft7Validator.check_schema(schema(kind))
    saved = json.loads((ROOT / "schemas" / f"{kind}.json").read_text())
    assert saved == schema(kind), "Run `make schemas`."


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("config", LEAST_CONFIG | {"trails": 3}),
        ("config", LEAST_CONFIG | {"agent": {"type": "chat", "run": "true"}}),
        ("config", {"paths": "a"}),
        ("config", LEAST_CONFIG | {"agent": {"type": "command"}}),
        ("cases", [{"id": "a", "input": "b"}]),
        ("cases", [{"id": "a", "input": "b", "checks": [{"contain": "c"}]}]),
    ],
)
def test_the_editors_schema_marks_mistakes(kind, data):
    assert mistakes(kind, data)
