"""Files that instructions link to, import or tell the agent to use, and that do not exist.

Prose also names files that are only examples, or that lie in the user's own project. So a path counts
only if it is plainly a link, or if it led to a file on base.
"""

import posixpath
import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from urllib.parse import unquote

from agent_eval.core.text import name as quoted
from agent_eval.plan.lint.files import Earlier, LintedFiles, Problem, line_with
from agent_eval.repo.plugins import FROM_ROOT, plugins_holding
from agent_eval.repo.references import prose_blocks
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
_CODE_SPAN = re.compile(r"(`+)([^`]+)\1")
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


def broken_links(files: LintedFiles, concerns: Callable[[str], bool], before: Earlier) -> Iterator[Problem]:
    for path in filter(files.is_pointed_to, filter(concerns, files.documents)):
        document, earlier = _Document(files, path), before(path)
        lost = document.lost(earlier[0].tree, earlier[1]) if earlier else ()
        for target in dict.fromkeys([*document.dead_links(), *document.dead_from_root(), *lost]):
            cause = f"This refers to {quoted(target)}, which does not exist."
            fix = "Restore that file, or correct the path here."
            line = line_with(document.text, target)
            yield Problem("missing-file", path, line, cause, fix, posixpath.basename(target))
        for target in document.outside_its_plugin():
            cause = f"{quoted(target)} is outside the plugin, and only the plugin's own folder is installed."
            line = line_with(document.text, target)
            yield Problem("outside-plugin", path, line, cause, "Move that file into the plugin.", target)


def _linked(text: str) -> list[str]:
    return [unquote((link[1] or link[2]).partition("#")[0]) for link in _LINK.finditer(text)]


def _folders(path: str) -> list[str]:
    """Where a path in this file may start: at the file, at its skill, or at any folder above."""
    return [posixpath.normpath(folder) for folder in PurePosixPath(path).parents]


def _in_its_skill(tree: Tree, path: str) -> list[str]:
    skill = skill_file_at(tree, path)
    return _folders(path)[: path.count("/") - skill.count("/") + 1] if skill else []


def _is_example(line: str, body: str) -> bool:
    """By its own words, or by those that lead into its list or table."""
    earlier = body[: max(body.find(line), 0)].rsplit("\n", _LONGEST_LIST)[:-1]
    lead = next((each for each in reversed(earlier) if not _ITEM.match(each)), "")
    return bool(_AN_EXAMPLE.search(_CODE_SPAN.sub(" ", line)) or re.search(r"(?i)example|例", lead[-200:]))


class _Document:
    def __init__(self, files: LintedFiles, path: str) -> None:
        self._files, self._path = files, path
        self.text = files.tree.text(path) or ""
        self._skill = skill_file_at(files.tree, path)
        self._folders = _folders(path)
        self._plugin = next(iter(plugins_holding(files.tree, path)), None)

    def _is_missing(self, target: str, folders: list[str] | None = None) -> bool:
        places = [posixpath.normpath(posixpath.join(folder, target)) for folder in folders or self._folders]
        inside = [place for place in places if self._files.tree.resolve(place)]
        return bool(inside) and all(map(self._files.lacks, inside))

    def dead_links(self) -> Iterator[str]:
        body = split_skill(self.text)[1]
        for block in prose_blocks(body):
            prose = _CODE_SPAN.sub(" ", block)
            targets = _linked(prose)
            targets += _IMPORT.findall(prose) if not self._skill else []
            for line in block.splitlines() if self._skill else ():
                if "/" in line and not _is_example(line, body):
                    targets += (
                        path for _, span in _CODE_SPAN.findall(line) for path in self._own_files(span)
                    )
            for target in targets:
                if (
                    _FILE_NAME.fullmatch(target)
                    and not _NOT_A_FILE.search(target)
                    and self._is_missing(target)
                ):
                    yield target

    def dead_from_root(self) -> Iterator[str]:
        """A variable says exactly where such a path starts."""
        if _EXPLAINS.search(self.text):
            return
        for line in self.text.splitlines():
            for from_plugin, target in _ROOTED.findall(line):
                start = self._start(from_plugin=bool(from_plugin))
                is_dead = start and not _NOT_A_FILE.search(target) and self._is_missing(target, start)
                if is_dead and not _is_example(line, self.text):
                    yield target

    def _start(self, *, from_plugin: bool) -> list[str]:
        if from_plugin:
            return [self._plugin.root] if self._plugin else []
        return [posixpath.dirname(self._skill)] if self._skill else []

    def outside_its_plugin(self) -> Iterator[str]:
        if not self._plugin or not self._plugin.root or "../" not in self.text:
            return
        root = self._plugin.root
        links = ((self._folders[0], target) for target in _linked(self.text))
        rooted = ((root, target) for from_plugin, target in _ROOTED.findall(self.text) if from_plugin)
        for start, target in (*links, *rooted):
            place = posixpath.normpath(posixpath.join(start, target))
            is_note = posixpath.basename(place).upper().startswith(("README", "LICENSE", "CONTRIBUTING"))
            if not place.startswith(f"{root}/") and self._files.tree.file(place) and not is_note:
                yield target

    def _own_files(self, code: str) -> Iterator[str]:
        """The paths that SKILL.md gives into one of the skill's own folders."""
        if self._skill != self._path:
            return
        for word in code.split():
            path = word.rstrip('"')
            first, below, _ = path.removeprefix("./").partition("/")
            # In a skill that is installed elsewhere, `scripts/` may be the user's.
            is_usual = first == "references" or (first == "scripts" and self._path.startswith("."))
            is_own = first != ".." and (is_usual or self._files.has(f"{self._folders[0]}/{first}"))
            if below and is_own:
                yield path

    def lost(self, base: Tree, old_path: str) -> Iterator[str]:
        """What the text still names, and base had."""
        old_folders = _folders(old_path)
        links = (("", target, 0) for target in _linked(self.text))
        words = ((m[1] or "", m[2], m.start()) for pattern in _PATHS for m in pattern.finditer(self.text))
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
        lead = self.text[max(place - 20, 0) : place]
        own, holder = skill_file_at(base, old_path), skill_file_at(base, target)
        if not place or lead.endswith("@") or (own and own == holder):
            return True
        if own and own != old_path:
            return False
        is_script = base.entries[target].mode == EXECUTABLE or target.endswith(".sh")
        return (
            is_script
            or bool(_RUN.search(lead))
            or ("/" in target and bool(self._files.catalogue.reader(target)))
        )
