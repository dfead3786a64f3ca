"""What differs between the programs, so that one test can drive each."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from tests.support.scripted import GenerateContent, Messages, Responses

KEY = "a-dummy-key"
MCP_SERVER = {"tools/notes.py": Path(__file__).with_name("mcp_server.py").read_text()}


@dataclass
class Kit:
    type: str
    server: type
    key_name: str
    models: tuple
    instructions: str
    skills: str
    shell: str
    settings: str
    denying: dict
    """Files that deny `touch`."""
    allowing: dict
    """The same without the deny rule."""

    def skill_path(self, name="triage"):
        return f"{self.skills}/{name}/SKILL.md"

    def naming_model(self, model):
        texts = {
            "claude-code": json.dumps({"model": model}),
            "codex": f'model = "{model}"\n',
            "gemini": json.dumps({"model": {"name": model}}),
        }
        return {self.settings: texts[self.type]}


CLAUDE_CODE = Kit(
    "claude-code",
    Messages,
    "ANTHROPIC_API_KEY",
    ("claude-haiku-5-5", "claude-opus-5-6"),
    "CLAUDE.md",
    ".claude/skills",
    "Bash",
    ".claude/settings.json",
    {".claude/settings.json": json.dumps({"permissions": {"allow": ["Bash"], "deny": ["Bash(touch:*)"]}})},
    {".claude/settings.json": json.dumps({"permissions": {"allow": ["Bash"]}})},
)
CODEX = Kit(
    "codex",
    Responses,
    "OPENAI_API_KEY",
    ("gpt-6.3-astra", "gpt-5"),
    "AGENTS.md",
    ".agents/skills",
    "exec_command",
    ".codex/config.toml",
    {".codex/rules/shell.rules": 'prefix_rule(pattern=["touch"], decision="forbidden")\n'},
    {".codex/rules/shell.rules": "# No rules.\n"},
)
_ALLOW = '[[rule]]\ntoolName = "run_shell_command"\ndecision = "allow"\npriority = 10\n'
_DENY = (
    '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "touch"\ndecision = "deny"\npriority = 100\n'
)
_POLICIES = {".gemini/settings.json": json.dumps({"policyPaths": [".gemini/policies"]})}
GEMINI = Kit(
    "gemini",
    GenerateContent,
    "GEMINI_API_KEY",
    ("gemini-2.5-flash", "gemini-2.5-pro"),
    "GEMINI.md",
    ".gemini/skills",
    "run_shell_command",
    ".gemini/settings.json",
    _POLICIES | {".gemini/policies/shell.toml": _ALLOW + _DENY},
    _POLICIES | {".gemini/policies/shell.toml": _ALLOW},
)
KITS = [CLAUDE_CODE, CODEX, GEMINI]

# These two start slowly, and have tests of their own.
_NO = json.dumps({"permissionDecision": "deny", "permissionDecisionReason": "No."})
_HOOK = {"type": "command", "bash": f"if grep -q 'touch a'; then echo '{_NO}'; fi"}
COPILOT = replace(
    CLAUDE_CODE,
    type="copilot",
    instructions=".github/copilot-instructions.md",
    skills=".github/skills",
    shell="bash",
    settings=".github/copilot/settings.json",
    denying={".github/hooks/guard.json": json.dumps({"version": 1, "hooks": {"preToolUse": [_HOOK]}})},
    allowing={},
)
_RULES = {"bash": {"*": "ask", "cat *": "allow", "echo *": "allow", "touch *": "deny"}, "edit": "ask"}
OPENCODE = replace(
    COPILOT,
    type="opencode",
    instructions="AGENTS.md",
    skills=".opencode/skills",
    settings="opencode.json",
    denying={"opencode.json": json.dumps({"permission": _RULES})},
)


def described(name, body=None, extra=""):
    return f"---\nname: {name}\ndescription: About {name}\n{extra}---\n{body or f'The body of {name}.'}\n"
