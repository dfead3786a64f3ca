"""Finds base and head in the user's own checkout, which is left exactly as found."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from agent_eval.core.errors import FatalError
from agent_eval.repo.git import Git, GitFailed
from agent_eval.repo.tree import SUBMODULE, Sides, Tree
from agent_eval.runtime.session import Session

_DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "main", "origin/master", "master", "trunk", "develop")
_STAGING = ("-c", "core.splitIndex=false", "-c", "core.safecrlf=false", "-c", f"core.hooksPath={os.devnull}")


class _Places(NamedTuple):
    root: Path
    objects: Path
    modules: Path
    index_file: Path


def repository_root(folder: Path) -> Path:
    return _places(folder).root


@cache
def _places(folder: Path) -> _Places:
    asked = (word for name in ("objects", "modules", "index") for word in ("--git-path", name))
    try:
        root, *inner = Git(folder).text("rev-parse", "--show-toplevel", *asked).rsplit("\n", 3)
    except GitFailed as error:
        raise FatalError(error.cause, fix="Run agent-eval inside a git checkout.") from None
    return _Places(Path(root), *(folder / path for path in inner))


def checkout_around(place: Path) -> Path | None:
    """The place need not exist. An empty `.git`, which Codex's sandbox can leave behind, is no checkout."""
    for folder in (place, *place.parents):
        if (folder / ".git").is_file() or (folder / ".git/HEAD").exists():
            return folder
    return None


def open_sides(
    session: Session,
    folder: Path,
    *,
    base: str | None,
    head: str | None,
    base_optional: bool = False,
    outputs: Iterable[Path] = (),
) -> Sides:
    """`outputs` are the command's own files and folders, which are no part of the working tree."""
    git = _private_git(session, repository_root(folder))
    head_commit = _commit(git, head or "HEAD")
    head_tree = (
        Tree.at(git, head_commit) if head else _working_tree(git, git, head_commit, session.scratch, outputs)
    )
    found = (base, _commit(git, base)) if base else git.first_commit(_DEFAULT_BRANCHES)
    if found is None:
        if base_optional:
            return Sides(head_tree, head_tree)
        raise FatalError("No default branch was found to compare with.", fix="Name one with `--base`.")
    base, base_commit = found
    try:
        start = git.text("merge-base", base_commit, head_commit)
    except GitFailed:
        fix = "In a shallow clone, run `git fetch --unshallow`."
        raise FatalError(f"`{base}` and `{head or 'HEAD'}` have no commit in common.", fix=fix) from None
    return Sides(Tree.at(git, start), head_tree)


def working_tree(session: Session, folder: Path) -> Tree:
    """Needs no commit: before the first, its `commit` is empty."""
    git = _private_git(session, repository_root(folder))
    return _working_tree(git, git, git.commit("HEAD") or "", session.scratch)


def tip(session: Session, folder: Path, ref: str | None) -> Tree | None:
    """The files at `ref`, or on the default branch if there is one."""
    git = _private_git(session, repository_root(folder))
    found = (ref, _commit(git, ref)) if ref else git.first_commit(_DEFAULT_BRANCHES)
    return Tree.at(git, found[1]) if found else None


def default_branches(git: Git) -> list[str]:
    """The default branch, or where the clone does not say, those that could be it."""
    with suppress(GitFailed):
        return [git.text("symbolic-ref", "refs/remotes/origin/HEAD").removeprefix("refs/remotes/origin/")]
    usual = ("main", "master", "trunk", "develop")
    return [name for name in usual if git.commit(name) or git.commit(f"origin/{name}")]


def on_default_branch(git: Git, commit: str) -> bool:
    branch = git.first_commit(_DEFAULT_BRANCHES)
    return bool(branch and git.commit(commit) and git.text("merge-base", branch[1], commit) == commit)


def _commit(git: Git, ref: str) -> str:
    if commit := git.commit(ref):
        return commit
    fix = "Make a first commit." if ref == "HEAD" else "Check its spelling, or fetch it."
    raise FatalError(f"`{ref}` is not a commit in this repository.", fix=fix)


def _private_git(session: Session, root: Path) -> Git:
    """Reads the checkout's objects and its submodules', and writes new ones to the scratch folder."""
    _, objects, modules, _ = _places(root)
    private = session.scratch / "objects"
    (private / "info").mkdir(parents=True, exist_ok=True)
    stores = [objects, *(head.parent / "objects" for head in modules.rglob("HEAD"))]
    (private / "info/alternates").write_bytes(b"".join(os.fsencode(s) + b"\n" for s in stores if s.is_dir()))
    return session.cleanup.enter_context(Git(root, {"GIT_OBJECT_DIRECTORY": str(private)}))


def _working_tree(git: Git, checkout: Git, commit: str, scratch: Path, outputs: Iterable[Path] = ()) -> Tree:
    """`checkout` is `git` itself, or one of its submodules."""
    tree = Tree.at(git, commit, tree=_staged(checkout, scratch / "index", outputs))
    for path in [path for path, entry in tree.entries.items() if entry.mode == SUBMODULE]:
        if tree.under(path) and (checkout.folder / path / ".git").exists():
            inner = _working_tree(git, Git(checkout.folder / path, git.env), commit, scratch)
            files = {f"{path}/{name}": entry for name, entry in inner.entries.items()}
            tree = tree.changed(dict.fromkeys(tree.under(path)) | files)
    return tree


def _staged(git: Git, index: Path, outputs: Iterable[Path]) -> str:
    """Stages everything in a copy of the index, and gives the tree."""
    index.unlink(missing_ok=True)
    if (real_index := _places(git.folder).index_file).exists():
        shutil.copy2(real_index, index)
    private = Git(git.folder, git.env | {"GIT_INDEX_FILE": str(index)})
    staging = partial(private.output, *_STAGING)
    if overlooked := b"".join(name + b"\0" for name in _not_checked_by_git(private)):
        for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
            staging("update-index", flag, "-z", "--stdin", stdin=overlooked)
    try:
        _add_all(private)
    except GitFailed as error:
        fix = "Have git ignore what it cannot add, or name a commit with `--head`."
        raise FatalError(f"The working tree cannot be read.\n{error.cause}", fix=fix) from None
    places = (Path(os.path.abspath(path)) for path in outputs)  # noqa: PTH100
    if inside := [f":(literal){place}" for place in places if git.folder in place.parents]:
        staging("reset", "--quiet", "--", *inside)
    return staging("write-tree").decode().strip()


def _not_checked_by_git(git: Git) -> Iterator[bytes]:
    """The files that git was told to assume unchanged (`h`) or to skip (`S`, `s`)."""
    for row in git.output("ls-files", "-v", "-z").split(b"\0"):
        tag, name = row[:1], row[2:]
        # A skipped file that is not on disk lies outside a sparse checkout, and was not deleted.
        if tag == b"h" or (tag in (b"S", b"s") and os.path.lexists(git.folder / os.fsdecode(name))):
            yield name


def _add_all(git: Git) -> None:
    try:
        git.output(*_STAGING, "add", "--all")
    except GitFailed:
        left_out = (f":(exclude,literal){name}" for name in _without_commit(git))
        git.output(*_STAGING, "add", "--all", "--", ".", *left_out)


def _without_commit(git: Git) -> list[str]:
    """The untracked repositories that git cannot add, and so no pull request could hold."""
    untracked = git.text("ls-files", "--others", "--exclude-standard", "-z").split("\0")
    return [name for name in untracked if name.endswith("/") and not Git(git.folder / name).commit("HEAD")]
