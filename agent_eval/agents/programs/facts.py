"""What a vendor's program reads, offers and limits. It holds whether or not a config names the program."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from agent_eval.models.settings import KEY_NAMES, Api
from agent_eval.repo.plugins import plugins_holding
from agent_eval.repo.tree import Tree

Kind = Literal["skill", "command", "subagent"]
Call = tuple[str, dict[str, Any]]
"""A tool and its arguments."""


class Listing(NamedTuple):
    """The limits, in characters, of the list of skills that the model is shown."""

    longest: int
    """Of one description."""
    budget: int
    built_in: int
    """What the program's own skills take of the budget."""
    settings_file: str = ""
    budget_key: str = ""
    markup: int | None = None
    """What each entry adds, for a program that lists them by name until one does not fit."""


class Field(NamedTuple):
    """What a key of a manifest has to hold."""

    key: str
    fits: Callable[[Any], bool]
    demand: str
    required: bool = False


def is_text_like(pattern: str) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, str) and bool(re.fullmatch(pattern, value))


class PluginFormat(NamedTuple):
    """What a program demands of a plugin. Only what stops it from loading is listed."""

    formats: tuple[str, ...] = ()
    """Those that say a plugin is meant for this program, as `repo.plugins.format_of` names them."""
    manifest: tuple[Field, ...] = ()
    marketplace: tuple[Field, ...] = ()
    entry: tuple[Field, ...] = ()
    may_be_missing: tuple[str, ...] = ()
    """The keys whose folder may be missing, as it is once its last file is moved away."""
    portable_skill_bytes: int | None = None
    """How much of a SKILL.md it reads, in a plugin of the Agent Plugins format."""


class Hooks(NamedTuple):
    events: tuple[str, ...]
    types: tuple[str, ...]
    triggers: tuple[Call, ...] = ()
    """Harmless calls that make the usual hooks on tools run."""


class InstructionLimit(NamedTuple):
    """How much it reads of the instructions, from the root down to the working folder together."""

    size: int
    settings_file: str
    key: str


class Loading(NamedTuple):
    """How a skill, a command or a subagent is loaded. The defaults are the Agent Skills format's."""

    reads_utf16: bool = False
    needs_plain_utf8: bool = False
    """A byte order mark is refused too."""
    needs_yaml: bool = False
    """The frontmatter has to parse once loose values are put in quotes, and its values have to be text."""
    repairs_tabs_and_blocks: bool = False
    repairs_values: bool = True
    needs_name: bool = False
    names_by_format: bool = False
    """Its skills are also loaded where the format's rules for `name` are enforced."""
    longest_name: int | None = None
    longest_description: int | None = 1024
    description_keys: tuple[str, ...] = ("description",)
    hiding_key: str | None = None
    """With this set to `true`, the model is not shown the description."""
    describes_by_first_line: bool = False
    """So the project's own skills load without frontmatter."""
    calls_by_folder: bool = False
    """A skill also answers to the name of its folder."""
    finds_nested_skills: bool = True
    listing: Callable[[Tree, str], Listing] | None = None
    """Takes the model that the config names, if any."""

    def hides(self, header: Mapping[str, object]) -> bool:
        return self.hiding_key is not None and str(header.get(self.hiding_key)).lower() == "true"


@dataclass(frozen=True, eq=False, kw_only=True)
class Program:
    title: str
    instructions: tuple[str, ...]
    """The files of instructions that it looks for at the root. The first is the usual one."""
    folder: str
    """Where a project keeps what is only for this program."""
    skill_folders: tuple[str, ...]
    loading: Loading = field(default_factory=Loading)
    part_folders: Mapping[Kind, str] = field(default_factory=dict)
    """Where its commands and subagents are, as Markdown files."""
    plugins: PluginFormat = field(default_factory=PluginFormat)
    instruction_limit: InstructionLimit | None = None
    package: str
    command: str
    api: Api
    at_start: tuple[str, ...]
    """Patterns for what it loads in every trial, besides the files at the root."""
    tools: Mapping[str, str]
    """The main tools of the default version, with their arguments where those are known."""
    jobs: Mapping[str, tuple[str, ...]]
    """Its tools by their job, which is named as in a case's `allow`."""
    hooks: Hooks | None = None
    load_skill: str = 'Load the skill "{name}".'
    """The words that most surely load a skill."""
    prefixes_plugin_name: bool = False
    """Whether a skill in the folder of a plugin that is not installed is still called `plugin:skill`."""
    load_calls: Mapping[Kind, Callable[[str], Call]] = field(default_factory=dict)
    """How the model loads one by its name. Without a call, the load test says `load_skill`."""
    follows_imports: bool = True
    """Whether `@path` in its instructions brings in that file."""
    reads_others_files: bool = False
    """So only a file that no other program reads shows that a repository is meant for it."""
    has_plugins: bool = False
    has_subscription: bool = False
    """Whether it can sign in without an API key."""
    header_variables: tuple[str, ...] = ()
    """With one of these it adds credentials of its own, which the gateway would not pass on."""
    server: str = ""
    """The vendor's address, for a program that may sign in without the gateway."""
    needs_user_namespaces: bool = False
    harmless_tools: tuple[str, ...] = ()
    """Those that it may use even as a judge."""

    @property
    def key_name(self) -> str:
        """The variable in which it is given its key."""
        return KEY_NAMES[self.api.removesuffix("-responses")]

    def asking_for(self, name: str, path: str, tree: Tree) -> str:
        """The words that load the skill at `path`, under each name that it may have there."""
        spellings = [name]
        if self.prefixes_plugin_name:
            holding = (plugin for step in tree.route(path) for plugin in plugins_holding(tree, step))
            spellings += (f"{each.get('name')}:{name}" for plugin in holding for each in plugin.manifests)
        return " ".join(self.load_skill.format(name=each) for each in dict.fromkeys(spellings))
