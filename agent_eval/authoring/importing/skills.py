"""A skill's evals and trigger sets, read from the disk."""

import os
from pathlib import Path

from agent_eval.authoring.importing.conversion import Conversion
from agent_eval.authoring.importing.sources import Place, read_bytes, read_document, read_text
from agent_eval.config import skill_evals
from agent_eval.core.errors import FatalError
from agent_eval.core.schema import with_json_literals
from agent_eval.core.text import names
from agent_eval.repo.skills import SKILL_FILE, split_skill

_MOST_NAMED = 20


def convert(path: Path, conversion: Conversion) -> None:
    document = read_document(path)
    if not (found := skill_evals.entries(document.data)):
        raise FatalError("This is neither a skill's evals nor a trigger set.", path=str(path), line=1)
    folders = path.absolute().parents
    root = next((folder for folder in folders if (folder / SKILL_FILE).is_file()), None)
    name = conversion.choices.skill or (_name(root) if root else skill_evals.named_skill(document.data))
    if not name and any(isinstance(entry, dict) and "should_trigger" in entry for entry in found[1]):
        cause = "Nothing says which skill is to trigger."
        raise FatalError(cause, fix="Name it with `--skill`.", path=str(path))
    roots = [root or folders[0].parent, folders[0]]
    skill = skill_evals.SkillPlace(
        name, lambda named: _fixtures(roots, named), lambda named: _folder(roots, named, conversion.root)
    )
    ours = skill_evals.skill_cases(document, skill, conversion.lose)
    conversion.left_out += len(found[1]) - len(ours.data)
    for index, case in enumerate(ours.data):
        with conversion.case(Place(str(path), ours.line((index,)))):
            typed = {key: with_json_literals(case.get(key)) for key in ("critical", "trials", "fakes")}
            conversion.add(**case | typed)
    if unread := skill_evals.note_keys(found[1]):
        conversion.note(f"These keys were not written: {names(unread, _MOST_NAMED)}.")
    conversion.note("`cases:` can also read this file where it is, with no copy to keep up to date.")


def _name(root: Path) -> str:
    return str(split_skill(read_text(root / SKILL_FILE))[0].get("name", "")).strip() or root.name


def _fixtures(roots: list[Path], named: str) -> dict[str, str]:
    for root in roots:
        start = root / named  # `os.path` takes a name that is too long for no file, where `Path` raises.
        paths = sorted(start.rglob("*")) if os.path.isdir(start) else [start]  # noqa: PTH112
        if files := list(filter(os.path.isfile, paths)):
            return {path.relative_to(root).as_posix(): _text(path, root) for path in files}
    raise FatalError(f"`{named}` is not in the skill's folder.", fix="Write the path from there.")


def _folder(roots: list[Path], named: str, repository: Path) -> str | None:
    for folder in filter(os.path.isdir, (root / named for root in (*roots, repository))):
        if not folder.resolve().is_relative_to(repository):
            cause = f"`{named}` is outside the repository that the cases are written to."
            raise FatalError(cause, fix="Copy the skill there first.")
        return folder.resolve().relative_to(repository).as_posix()
    return None


def _text(path: Path, root: Path) -> str:
    name = path.relative_to(root)
    if not path.resolve().is_relative_to(root.resolve()):
        raise FatalError(f"`{name}` leads out of the skill's folder.", fix="Put the file itself there.")
    try:
        return read_bytes(path).decode()
    except UnicodeDecodeError:
        fix = "List the evals under `cases:` instead, which reads them in place."
        raise FatalError(f"`{name}` is not text, so YAML cannot hold it.", fix=fix) from None
