"""Files that instructions link to, import or tell the agent to use, and that do not exist.

Prose also names files that are only examples, or that lie in the user's own project. So a path counts
only if it is plainly a link, or if it led to a file on base.
"""

import posixpath
import re
from collections.abc import Iterator
from urllib.parse import unquote

from agent_eval.core.text import name as quoted
from agent_eval.plan.lint.files import Changed, LintedFiles, Problem
from agent_eval.repo.paths import folders_above, joined
from agent_eval.repo.plugins import FROM_ROOT, plugin_of
from agent_eval.repo.references import CODE_SPAN, prose_blocks
from agent_eval.repo.skills import skill_file_at, split_skill
from agent_eval.repo.tree import EXECUTABLE, Tree

_FOLDER_VARIABLE = r"(?:\$\{?[A-Z_]+\}?|\{baseDir\}|<[\w-]+>)\"?/"
# Japanese has no spaces, so a path is also tried without the letters of other scripts around it.
_PATHS = [
    re.compile(rf"(?<![\w./~$*}}>-])({_FOLDER_VARIABLE})?([\w./-]*\w)", flags) for flags in (0, re.ASCII)
]
_ROOTED = re.compile(
    rf"(?:({FROM_ROOT})|(?:\$\{{?CLAUDE_SKILL_DIR\}}?|\{{baseDir\}})\"?/)([\w./-]+\.[A-Za-z]\w*)(?![\w$<{{*/-])",
    re.ASCII,
)
# A text that explains plugins or skills gives such paths as examples.
_EXPLAINS = re.compile(r"plugin\.json|hooks\.json|`\$?\{?(\w+_PLUGIN_ROOT|CLAUDE_SKILL_DIR|baseDir)\}?/?`")
_LINK = re.compile(r"\]\(\s*(?:<([^<>\n]+)>|([^\s()<>]+))(?:\s+\"[^\"\n]*\")?\s*\)")
_IMPORT = re.compile(r"(?<!\S)@([\w./-]+\.md)\b", re.ASCII)
_FILE_NAME = re.compile(r"(?![/~])[\w ./-]+\.[A-Za-z]\w{0,4}")
_NOT_A_FILE = re.compile(
    r"path/to|\.\.\.|^www\.|\.(com|org|io|net|dev|ai)(/|$)|\b(foo|my|your|xxx|name)\b", re.I
)
_AN_EXAMPLE = re.compile(
    r"\b(e\.g|examples?|such as|like|if|optional|not|never|bad|good|"
    r"creat\w+|writ\w+|sav\w+|add|generat\w+|put)\b|[❌✅例]|作成|保存|出力",
    re.IGNORECASE,
)
_ITEM = re.compile(r"\s*(?:$|[-*+|]\s|\|-|\d+\.\s)")
_LONGEST_LIST = 30
_RUN = re.compile(r"\b(?:python3?|node|bash|sh|run|ruby|tsx?|source) +[\"']?$")


def broken_links(files: LintedFiles, changed: Changed) -> Iterator[Problem]:
    for path in filter(files.is_pointed_to, _concerned(files, changed)):
        document = _Document(files, path)
        lost = document.lost(changed.base.tree, changed.on_base(path)) if changed.base else ()
        for target in dict.fromkeys([*document.dead_links(), *document.dead_from_root(), *lost]):
            cause = f"This refers to {quoted(target)}, which does not exist."
            fix = "Restore that file, or correct the path here."
            line = files.line_with(path, target)
            yield Problem("missing-file", path, line, cause, fix, posixpath.basename(target))
        for target in document.outside_its_plugin():
            cause = f"{quoted(target)} is outside the plugin, and only the plugin's own folder is installed."
            line = files.line_with(path, target)
            yield Problem("outside-plugin", path, line, cause, "Move that file into the plugin.", target)


def _concerned(files: LintedFiles, changed: Changed) -> list[str]:
    """The documents that changed, or may name something that is gone."""
    if not changed.base:
        return [path for path in files.documents if path in changed.paths]
    if any(path in changed.paths for path in (*files.tree.links, *changed.base.tree.links)):
        return files.documents
    # A link may spell a name with `%20`.
    gone = {"%20", *(posixpath.basename(path) for path in changed.paths if path not in files.tree.entries)}
    texts = {path: files.tree.text(path) or "" for path in files.documents if path not in changed.paths}
    return [
        path for path in files.documents if path not in texts or any(name in texts[path] for name in gone)
    ]


def _linked(text: str) -> list[str]:
    return [unquote((link[1] or link[2]).partition("#")[0]) for link in _LINK.finditer(text)]


def _in_its_skill(tree: Tree, path: str) -> list[str]:
    skill = skill_file_at(tree, path)
    return folders_above(path)[: path.count("/") - skill.count("/") + 1] if skill else []


def _is_example(line: str, body: str) -> bool:
    """By its own words, or by those that lead into its list or table."""
    earlier = body[: max(body.find(line), 0)].rsplit("\n", _LONGEST_LIST)[:-1]
    lead = next((each for each in reversed(earlier) if not _ITEM.match(each)), "")
    return bool(_AN_EXAMPLE.search(CODE_SPAN.sub(" ", line)) or re.search(r"(?i)example|例", lead[-200:]))


class _Document:
    def __init__(self, files: LintedFiles, path: str) -> None:
        self._files, self._path = files, path
        self._text = files.tree.text(path) or ""
        self._skill = skill_file_at(files.tree, path)
        # A path in this file may start at the file, at its skill, or at any folder above.
        self._folders = folders_above(path)
        self._plugin = plugin_of(files.tree, path)

    def _is_missing(self, target: str, folders: list[str] | None = None) -> bool:
        places = [joined(folder, target) for folder in folders or self._folders]
        inside = [place for place in places if self._files.tree.resolve(place)]
        return bool(inside) and all(map(self._files.lacks, inside))

    def dead_links(self) -> Iterator[str]:
        body = split_skill(self._text)[1]
        for block in prose_blocks(body):
            prose = CODE_SPAN.sub(" ", block)
            targets = _linked(prose)
            if not self._skill:
                targets += _IMPORT.findall(prose)
            elif self._skill == self._path:
                lines = (line for line in block.splitlines() if "/" in line and not _is_example(line, body))
                targets += (path for line in lines for path in self._own_files(line))
            for target in filter(_FILE_NAME.fullmatch, targets):
                if not _NOT_A_FILE.search(target) and self._is_missing(target):
                    yield target

    def dead_from_root(self) -> Iterator[str]:
        """A variable says exactly where such a path starts."""
        if _EXPLAINS.search(self._text):
            return
        for line in self._text.splitlines():
            for from_plugin, target in _ROOTED.findall(line):
                start = self._start(from_plugin=bool(from_plugin))
                is_dead = start and not _NOT_A_FILE.search(target) and self._is_missing(target, start)
                if is_dead and not _is_example(line, self._text):
                    yield target

    def _start(self, *, from_plugin: bool) -> list[str]:
        if from_plugin:
            return [self._plugin.root] if self._plugin else []
        return [posixpath.dirname(self._skill)] if self._skill else []

    def outside_its_plugin(self) -> Iterator[str]:
        if not self._plugin or not self._plugin.root or "../" not in self._text:
            return
        root = self._plugin.root
        links = ((self._folders[0], target) for target in _linked(self._text))
        rooted = ((root, target) for from_plugin, target in _ROOTED.findall(self._text) if from_plugin)
        for start, target in (*links, *rooted):
            place = joined(start, target)
            is_note = posixpath.basename(place).upper().startswith(("README", "LICENSE", "CONTRIBUTING"))
            if not place.startswith(f"{root}/") and self._files.tree.file(place) and not is_note:
                yield target

    def _own_files(self, line: str) -> Iterator[str]:
        """The paths that SKILL.md gives into one of the skill's own folders."""
        for word in " ".join(code for _, code in CODE_SPAN.findall(line)).split():
            path = word.rstrip('"')
            first, below, _ = path.removeprefix("./").partition("/")
            # In a skill that is installed elsewhere, `scripts/` may be the user's.
            is_usual = first == "references" or (first == "scripts" and self._path.startswith("."))
            is_own = first != ".." and (is_usual or self._files.tree.has(joined(self._folders[0], first)))
            if below and is_own:
                yield path

    def lost(self, base: Tree, old_path: str) -> Iterator[str]:
        """What the text still names, and base had."""
        old_folders = folders_above(old_path)
        links = (("", target, 0) for target in _linked(self._text))
        words = ((m[1] or "", m[2], m.start()) for pattern in _PATHS for m in pattern.finditer(self._text))
        for variable, target, place in (*links, *words):
            if "/" not in target and "." not in target:
                continue
            was = next(filter(None, (base.file(posixpath.join(f, target)) for f in old_folders)), None)
            if not was:
                continue
            # A file with the same path in a folder above does not replace the plugin's or the skill's own.
            starts = self._start(from_plugin=True) if re.match(FROM_ROOT, variable) else []
            is_own = any(base.file(posixpath.join(f, target)) for f in _in_its_skill(base, old_path))
            if not starts and is_own and "/" in target and "PROJECT" not in variable:
                starts = _in_its_skill(self._files.tree, self._path)
            if self._is_missing(target, starts) and (variable or self._relies_on(base, was, old_path, place)):
                yield target

    def _relies_on(self, base: Tree, target: str, old_path: str, place: int) -> bool:
        """Instructions mention much of a project in passing. What they link to, import or run is needed."""
        lead = self._text[max(place - 20, 0) : place]
        own, holder = skill_file_at(base, old_path), skill_file_at(base, target)
        if not place or lead.endswith("@") or (own and own == holder):
            return True
        if own and own != old_path:
            return False
        is_script = base.entries[target].mode == EXECUTABLE or target.endswith(".sh")
        is_agents = "/" in target and self._files.catalogue.reader(target)
        return bool(is_script or is_agents or _RUN.search(lead))
