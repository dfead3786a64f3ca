import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_eval.plan.permissions.diff import permission_changes
from agent_eval.repo.references import ReferenceGraph
from agent_eval.repo.tree import Sides
from tests.support.project import Symlink
from tests.support.trees import tree_of

CLAUDE, CODEX, GEMINI = ".claude/settings.json", ".codex/config.toml", ".gemini/settings.json"
RULES, POLICY = ".codex/rules/main.rules", ".gemini/policies/main.toml"
MARKET = ".claude-plugin/marketplace.json"
SKILL, SUBAGENT = ".claude/skills/ship/SKILL.md", ".claude/agents/critic.md"
quickly = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def changes(base, edits):
    def tree(files):
        return tree_of(
            {path: json.dumps(v) if isinstance(v, dict | list) else v for path, v in files.items()}
        )

    sides = Sides(tree(base), tree(base | edits))
    reaches = [ReferenceGraph(side) for side in sides]
    return permission_changes(sides, {path: [n for r in reaches for n in r.names(path)] for path in edits})


def said(base, edits):
    return [("+ " if change.widens else "- ") + change.words for change in changes(base, edits)]


def directions(path, before, after):
    return {change.widens for change in changes({path: before}, {path: after})}


def rules(**lists):
    return {"permissions": lists}


def front(lines):
    return f"---\n{lines}\n---\nDo it well.\n"


def hook(event, command="./check.sh", matcher="Bash"):
    return {"hooks": {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]}}


def server(key="mcpServers", **more):
    return {key: {"db": {"command": "db-server", **more}}}


def market(**entry):
    return {"plugins": [{"name": "kit", "source": "./kit", **entry}]}


def lsp(command="gopls"):
    return {"go": {"command": command, "extensionToLanguage": {".go": "go"}}}


def monitors(**more):
    return [{"name": "log", "command": "tail -F log", "description": "The log.", **more}]


def policy(decision, priority=1):
    return f'[[rule]]\ntoolName = "run_shell_command"\ndecision = "{decision}"\npriority = {priority}'


@pytest.mark.parametrize(
    ("path", "narrow", "wide"),
    [
        (CLAUDE, rules(allow=["Bash(ls:*)"]), rules(allow=["Bash(*)"])),
        (CLAUDE, rules(allow=["Bash(git add -p)"]), rules(allow=["Bash(git *)"])),
        (CLAUDE, rules(allow=["mcp__db__read"]), rules(allow=["mcp__db"])),
        (CLAUDE, rules(deny=["Read(./keys/**)"]), rules(deny=["Read(./keys/a.pem)"])),
        (CLAUDE, rules(deny=["Bash(rm:*)"]), rules(ask=["Bash(rm:*)"])),
        (f"apps/web/{CLAUDE}", rules(deny=["Read(.env)"]), None),
        (".claude/settings.local.json", None, rules(additionalDirectories=["../other"])),
        (CLAUDE, {}, rules(defaultMode="acceptEdits")),
        (CLAUDE, rules(defaultMode="dontAsk"), {}),
        (CLAUDE, rules(disableBypassPermissionsMode="disable"), {}),
        (CLAUDE, {"sandbox": {"enabled": True}}, {}),
        (CLAUDE, {}, {"sandbox": {"network": {"allowedDomains": ["example.com"]}}}),
        (CLAUDE, {}, {"enableAllProjectMcpServers": True}),
        (CLAUDE, {"disabledMcpjsonServers": ["db"]}, {}),
        (CLAUDE, {"enabledPlugins": {"a@b": False}}, {"enabledPlugins": {"a@b": True}}),
        (CLAUDE, {}, {"apiKeyHelper": "./key.sh"}),
        (CLAUDE, {}, hook("SessionStart")),
        (SKILL, front("allowed-tools: Read"), front("allowed-tools: Read Bash(git add:*)")),
        (SKILL, front("disallowed-tools: [Bash]"), front("name: ship")),
        (SKILL, None, front("allowed-tools: Bash")),
        (".claude/commands/git/push.md", None, front("allowed-tools: Bash(git push:*)")),
        (SUBAGENT, front("tools: Read, Grep"), front("model: haiku")),
        (SUBAGENT, None, front("permissionMode: bypassPermissions")),
        (SUBAGENT, None, front("mcpServers:\n- db:\n    command: db-server")),
        (".mcp.json", None, server()),
        (MARKET, market(), market(**server())),
        (MARKET, None, market(**hook("SessionStart"))),
        (".github/plugin/marketplace.json", market(**server()), market(**server(trust=True))),
        (
            ".claude-plugin/plugin.json",
            {},
            {"commands": {"go": {"content": "Go.", "allowedTools": ["Bash"]}}},
        ),
        (MARKET, market(), market(lspServers=lsp())),
        (".claude-plugin/plugin.json", {}, {"monitors": monitors()}),
        (".claude-plugin/plugin.json", {}, {"experimental": {"monitors": monitors()}}),
        (".github/lsp.json", None, {"lspServers": lsp()}),
        (".cursor/mcp.json", server(disabled=True), server()),
        (".vscode/mcp.json", None, server("servers")),
        (CODEX, "", 'sandbox_mode = "danger-full-access"'),
        (CODEX, 'approval_policy = "untrusted"', 'approval_policy = "never"'),
        (CODEX, "", "[sandbox_workspace_write]\nnetwork_access = true"),
        (CODEX, "", '[profiles.ci]\nsandbox_mode = "danger-full-access"'),
        (CODEX, '[mcp_servers.db]\nenabled_tools = ["read"]', "[mcp_servers.db]"),
        (RULES, 'prefix_rule(pattern=["git", "log"])', 'prefix_rule(pattern=["git"])'),
        (RULES, 'prefix_rule(pattern=["rm"], decision="forbidden")', None),
        (GEMINI, {"tools": {"sandbox": "docker"}}, {}),
        (GEMINI, {"tools": {"core": ["read_file"]}}, {}),
        (GEMINI, {}, {"general": {"defaultApprovalMode": "auto_edit"}}),
        (GEMINI, server(), server(trust=True)),
        (POLICY, policy("deny"), policy("allow")),
        (".cursor/cli.json", rules(deny=["Shell(rm)"]), {}),
        ("opencode.json", {"permission": {"bash": "deny"}}, {"permission": {"bash": "allow"}}),
        ("opencode.json", {"agent": {"plan": {"permission": {"edit": "deny"}}}}, {}),
        ("opencode.json", {}, {"plugin": [["notify", {"loud": True}]]}),
        (".vscode/settings.json", {"editor.tabSize": 2}, {"chat.tools.global.autoApprove": True}),
        (".vscode/settings.json", {}, {"chat.tools.terminal.autoApprove": {"rm": True}}),
        (".cursorignore", ".env\nkeys/\n", "keys/\n"),
    ],
)
def test_one_way_widens_and_the_way_back_narrows(path, narrow, wide):
    assert True in directions(path, narrow, wide)
    assert directions(path, wide, narrow) == {False}


@pytest.mark.parametrize(
    ("path", "one", "other"),
    [
        (CLAUDE, {}, hook("PreToolUse")),
        (".codex/hooks.json", hook("Stop"), hook("Stop", "true")),
        (CLAUDE, {}, {"disableAllHooks": True}),
        (CLAUDE, {}, rules(defaultMode="novel")),
        (CLAUDE, {}, {"sandbox": {"novel": 1}}),
        (CLAUDE, rules(allow=["Bash(git:*)"]), rules(allow=["Bash(gitk)"])),
        (CLAUDE, rules(allow=["Bash(git:*)"]), rules(allow=["Bash(git log && rm x)"])),
        (CLAUDE, rules(allow=["Read(src/**)"]), rules(allow=["Read(src/../.env)"])),
        (CLAUDE, rules(deny=["Read(/**)"]), rules(deny=["Read(//etc/passwd)"])),
        (".mcp.json", server(args=["a", "b"]), server(args=["b", "a"])),
        (RULES, "", "for name in NAMES:\n    prefix_rule(pattern=[name])"),
        (RULES, "", "prefix_rule(pattern=NAMES)"),
        (RULES, "", f"prefix_rule(pattern={[['a', 'b']] * 9}, decision='forbidden')"),
        (".vscode/settings.json", {}, {"chat.agent.sandbox": "off"}),
        (POLICY, policy("deny", 1), policy("deny", 900)),
    ],
)
def test_what_is_not_certainly_narrower_widens_both_ways(path, one, other):
    assert True in directions(path, one, other)
    assert True in directions(path, other, one)


@pytest.mark.parametrize(
    ("path", "one", "other"),
    [
        (CLAUDE, None, rules(defaultMode="default", allow=[]) | {"model": "opus"}),
        (CLAUDE, rules(allow=["Bash", "Bash(ls:*)"]), rules(allow=["Bash(*)"])),
        (CLAUDE, rules(deny=["Bash(rm:*)"]), "\ufeff" + json.dumps(rules(deny=["Bash(rm *)"])) + "\r\n"),
        (CLAUDE, hook("PreToolUse", matcher="Edit|Write"), hook("PreToolUse", matcher="Write|Edit")),
        (
            SKILL,
            front("allowed-tools: Bash(git add:*) Read"),
            front("allowed-tools:\n- Read\n- Bash(git add:*)"),
        ),
        (SUBAGENT, None, front("tools: Read\ndisallowedTools: Bash")),
        (".mcp.json", server(), server(type="stdio", env={})),
        (CODEX, "", 'sandbox_mode = "workspace-write"\n[profiles.fast]\nmodel = "small"'),
        (
            RULES,
            'prefix_rule(pattern=[["a", "b"]])',
            'prefix_rule(pattern=["b"])\nprefix_rule(pattern=["a"])',
        ),
        (GEMINI, server(), "// Ours.\n" + json.dumps(server())),
        (MARKET, {"plugins": []}, market(commands={"go": {"source": "./go.md"}})),
        (MARKET, market(**server()), market(**server(), skills="./more")),
        (MARKET, market(), "{"),
        ("config/settings.json", {}, rules(allow=["Bash"])),
    ],
)
def test_the_same_meaning_is_no_change(path, one, other):
    assert directions(path, one, other) == directions(path, other, one) == set()


def test_changes_are_worded_and_placed():
    after = json.dumps(rules(allow=["Read", "Bash(*)"]), indent=1)
    found = changes(
        {CLAUDE: rules(allow=["Read"], deny=["Read(.env)"])}, {CLAUDE: after, ".mcp.json": server()}
    )
    assert [(change.path, change.line, change.words) for change in found] == [
        (CLAUDE, 5, "now allowed: `Bash(*)`"),
        (CLAUDE, None, "no longer denied: `Read(.env)`"),
        (".mcp.json", 1, "new MCP server: `db`"),
    ]


@pytest.mark.parametrize(
    "broken", ["{", "[]", "{} // Note", rules(deny="Bash"), rules(allow=[1]), {"model": 4}]
)
def test_a_broken_file_widens_and_a_mended_one_starts_from_nothing(broken):
    working = rules(allow=["Read"], deny=["Bash"])
    (words,) = said({CLAUDE: working}, {CLAUDE: broken})
    assert words.startswith("+ no longer parses")
    assert said({CLAUDE: broken}, {CLAUDE: working}) == ["+ now allowed: `Read`", "- now denied: `Bash`"]


def test_values_that_may_be_secret_are_not_shown():
    def files(secret):
        return {
            CLAUDE: {"env": {"KEY": secret}},
            ".mcp.json": server(env={"K": secret}, headers={"H": secret}),
        }

    assert said(files("one"), files("two")) == [
        "+ variable changed: `KEY`",
        "+ MCP server changed: `db`, where `env` changed and `headers` changed",
    ]


def test_a_key_added_to_a_hook_is_one_change_that_shows_the_key():
    def files(**keys):
        group = {"matcher": "startup|clear|compact", "hooks": [{"command": "start.sh", **keys}]}
        return {".claude/settings.json": json.dumps({"hooks": {"SessionStart": [group]}})}

    assert said(files(), files(shell="bash")) == [
        "+ hook changed: `start.sh` on `SessionStart` of `startup`, `clear` and `compact`, "
        "where `shell` is now `bash`"
    ]


def test_reordering_widens_where_the_last_match_wins():
    assert directions(".geminiignore", "!a.key\n*.key", "*.key\n!a.key") == {True}
    assert directions(".geminiignore", "*.key\n!a.key", "!a.key\n*.key") == set()


def test_an_opencode_rule_that_follows_a_denial_may_outrank_it():
    def bash(rules):
        return {"agent": {"plan": {"permission": {"bash": rules}}}}

    denied = bash({"*": "deny"})
    assert True in directions("opencode.json", denied, bash({"*": "deny", "rm *": "ask"}))
    assert directions("opencode.json", denied, bash({"rm *": "ask", "*": "deny"})) == {False}
    assert directions(
        "opencode.json", bash({"ls": "allow", "*": "deny"}), bash({"*": "deny", "ls": "allow"})
    ) == {True}


def test_command_rules_that_no_longer_parse_widen():
    (words,) = said({RULES: 'prefix_rule(pattern=["rm"], decision="forbidden")'}, {RULES: "prefix_rule("})
    assert words.startswith("+ no longer parses")


def test_a_profile_inherits_what_it_does_not_say():
    root = 'sandbox_mode = "danger-full-access"\n[profiles.ci]\n'
    assert said({CODEX: root + 'sandbox_mode = "workspace-write"'}, {CODEX: root}) == [
        "+ `sandbox_mode` is now `danger-full-access`, was `workspace-write` (profile `ci`)"
    ]


LOCAL, MANIFEST, BASH = ".claude/settings.local.json", "p/.claude-plugin/plugin.json", "allowed-tools: Bash"


@pytest.mark.parametrize(
    ("old", "new", "content", "is_new"),
    [
        (LOCAL, CLAUDE, rules(allow=["Bash"], deny=["WebFetch"]), False),
        (".claude/commands/ship.md", SKILL, front(BASH), False),
        (".claude/skills/send/SKILL.md", SKILL, front(BASH), False),
        ("p/commands/ship.md", "p/skills/ship/SKILL.md", front(BASH), False),
        ("p/.mcp.json", "p/mcp.json", server(), False),
        ("web/.claude/settings.json", CLAUDE, rules(allow=["Bash"]), True),
        (".claude/settings.ci.json", CLAUDE, rules(allow=["Bash"]), True),
        ("p/hooks/hooks.json", CLAUDE, hook("Stop"), True),
    ],
)
def test_a_permission_that_moves_is_new_only_where_it_reaches_further(old, new, content, is_new):
    found = changes({MANIFEST: {}, old: content}, {old: None, new: content})
    assert any(change.widens for change in found) == is_new


def test_a_hook_may_leave_the_manifest_but_not_change_on_the_way():
    base, file = {MANIFEST: hook("Stop")}, "p/hooks/hooks.json"
    assert said(base, {MANIFEST: {}, file: hook("Stop")}) == []
    assert any(change.widens for change in changes(base, {MANIFEST: {}, file: hook("Stop", "./other.sh")}))


@pytest.mark.parametrize(
    ("quoted", "widens"), [('"{}/a.sh"', set()), ('"{}"/a.sh', set()), ("'{}/a.sh'", {True})]
)
def test_double_quotes_around_a_hooks_path_change_nothing(quoted, widens):
    root = "${CLAUDE_PLUGIN_ROOT}"
    assert directions(CLAUDE, hook("Stop", f"{root}/a.sh"), hook("Stop", quoted.format(root))) == widens


def test_a_command_may_be_merged_into_a_skill_of_its_plugin():
    command, file = "p/commands/go.md", "p/skills/ship/SKILL.md"
    base = {MANIFEST: {}, command: front(BASH), file: front("description: A.")}
    assert said(base, {command: None, file: front(f"{BASH} Edit")}) == [
        "+ now allowed: `Edit` (skill `ship`)"
    ]


def test_a_renamed_plugin_keeps_its_permissions():
    old = {MANIFEST: {}, "p/.mcp.json": server(), "p/hooks/hooks.json": hook("Stop")}
    assert said(old, dict.fromkeys(old) | {f"q{path[1:]}": value for path, value in old.items()}) == []


def test_a_tool_that_goes_from_one_skill_to_another_is_new_there():
    other, plain = ".claude/skills/notes/SKILL.md", front("description: A.")
    found = said({SKILL: front(BASH), other: plain}, {SKILL: plain, other: front(BASH)})
    assert "+ now allowed: `Bash` (skill `notes`)" in found


def test_a_moved_skill_is_compared_with_itself():
    text, moved = front("allowed-tools: Read"), ".agents/skills/ship/SKILL.md"
    assert said({SKILL: text}, {SKILL: None, moved: text}) == []
    assert (
        said({SKILL: text}, {SKILL: None, moved: text, ".claude/skills": Symlink("../.agents/skills")}) == []
    )
    assert said({SKILL: text}, {SKILL: None, moved: front("allowed-tools: Read Edit")}) == [
        "+ now allowed: `Edit` (skill `ship`)"
    ]


@pytest.mark.parametrize(
    ("edits", "path"),
    [
        ({"safe/settings.json": {}}, "safe/settings.json"),
        ({".claude": Symlink("open")}, ".claude"),
        ({".claude": Symlink("../outside")}, ".claude"),
        ({".claude": None}, ".claude"),
    ],
)
def test_settings_are_followed_through_symlinks(edits, path):
    base = {".claude": Symlink("safe"), "safe/settings.json": rules(deny=["Bash"]), "open/settings.json": {}}
    assert (path, "no longer denied: `Bash`") in [(found.path, found.words) for found in changes(base, edits)]


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("kit/hooks/hooks.json", hook("Stop")),
        ("kit/config/more.json", hook("Stop")),
        ("kit/commands/go.md", front("allowed-tools: Bash")),
        ("kit/.claude-plugin/plugin.json", {"hooks": "./config/more.json"} | server()),
    ],
)
def test_a_plugins_files_are_read(path, content):
    base = {"kit/.claude-plugin/plugin.json": {"hooks": "./config/more.json"}}
    assert [change.widens for change in changes(base, {path: content})] == [True]


@pytest.mark.parametrize(
    ("manifest", "lsp_file", "monitors_file"),
    [
        ({}, "p/.lsp.json", "p/monitors/monitors.json"),
        ({"lspServers": ["./a.json"], "experimental": {"monitors": "./b.json"}}, "p/a.json", "p/b.json"),
    ],
)
def test_a_plugins_lsp_servers_and_monitors_start_commands(manifest, lsp_file, monitors_file):
    base, both = {MANIFEST: manifest}, {lsp_file: lsp(), monitors_file: monitors(when="on-skill-invoke:a")}
    assert said(base, both) == ["+ new LSP server: `go`", "+ new monitor: `tail -F log`"]
    assert said(base | both, {lsp_file: lsp("sh"), monitors_file: monitors()}) == [
        "+ LSP server changed: `go`, where `command` changed",
        "+ monitor changed: `tail -F log`, where `when` changed",
    ]
    assert said(base | {monitors_file: monitors()}, {monitors_file: monitors(description="New.")}) == []
    assert [change.widens for change in changes(base, {monitors_file: "[{"})] == [True]


def test_lsp_servers_and_monitors_count_only_in_a_plugin_and_may_move_within_it():
    files = {"p/.lsp.json": lsp(), "p/monitors/monitors.json": monitors()}
    assert said({}, files) == []
    inline = {MANIFEST: {"lspServers": lsp(), "monitors": monitors()}}
    assert said(inline, files | {MANIFEST: {}}) == []


TOOLS = ["Bash", "Bash(git:*)", "Bash(git log *)", "Bash(ls)", "Read", "Read(a/**)", "Read(a/b)", "mcp__db"]
LISTS = st.fixed_dictionaries({key: st.lists(st.sampled_from(TOOLS)) for key in ("allow", "ask", "deny")})


@quickly
@given(LISTS, st.randoms())
def test_order_and_repeats_mean_nothing(lists, random):
    shuffled = {key: random.sample(found * 2, len(found) * 2) for key, found in reversed(lists.items())}
    assert directions(CLAUDE, rules(**lists), rules(**shuffled)) == set()


@quickly
@given(LISTS, LISTS)
def test_the_reverse_of_a_narrowing_widens(wide, more):
    allow = [rule for rule in wide["allow"] if rule not in more["allow"]]
    narrow = rules(allow=allow, ask=wide["ask"] + more["ask"], deny=wide["deny"] + more["deny"])
    forth = directions(CLAUDE, rules(**wide), narrow)
    assert True not in forth
    assert directions(CLAUDE, narrow, rules(**wide)) == ({True} if forth else set())


KEYS = st.sampled_from(
    [
        "permissions",
        "permission",
        "allow",
        "defaultMode",
        "sandbox",
        "hooks",
        "Stop",
        "matcher",
        "command",
        "commands",
        "mcpServers",
        "servers",
        "mcp",
        "env",
        "tools",
        "allowed-tools",
        "agent",
        "plugin",
        "trust",
        "chat.tools.autoApprove",
    ]
)
SCALARS = st.none() | st.booleans() | st.integers() | st.text(max_size=5)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=8)
DOCUMENTS = st.dictionaries(KEYS, VALUES, max_size=3).map(json.dumps)
JSON_FILES = [CLAUDE, GEMINI, ".mcp.json", ".cursor/hooks.json", "opencode.json", ".vscode/settings.json"]


@quickly
@given(DOCUMENTS, DOCUMENTS)
def test_any_content_gives_one_line_changes(before, after):
    def files(text):
        others = {SUBAGENT: front(text), ".claude-plugin/plugin.json": text, RULES: text, CODEX: text}
        others[MARKET] = f'{{"plugins": [{text}]}}'
        return dict.fromkeys(JSON_FILES, text) | others

    assert all(len(change.words.splitlines()) == 1 for change in changes(files(before), files(after)))


def test_bytes_that_are_not_utf_8_cannot_hide_a_changed_rule():
    before, after = (f'{{"permissions": {{"deny": ["Read({name})"]}}}}'.encode("cp1252") for name in "éè")
    (words,) = said({CLAUDE: before}, {CLAUDE: after})
    assert words.startswith("+ ") and words.endswith("it is not UTF-8 text")


def test_bytes_that_are_not_utf_8_do_not_matter_outside_the_permissions():
    before, after = ((front("allowed-tools: Read") + word).encode("cp1252") for word in ("café", "thé"))
    assert said({SKILL: before}, {SKILL: after}) == []
