"""Descriptions, instructions and skills that a program cuts or leaves out because of their size."""

import html
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import PurePosixPath

from agent_eval.agents.programs.facts import Listing, Program
from agent_eval.core.text import count, names
from agent_eval.plan.lint.files import READERS, Changed, Definition, LintedFiles, Problem
from agent_eval.repo.plugins import PORTABLE, plugins_holding
from agent_eval.repo.settings_files import settings_at


def long_descriptions(files: LintedFiles) -> Iterator[Problem]:
    listed = {files.real(each.path) for each in files.definitions if each.loading.listing}
    may_be_cut = any(config.agent.cuts_descriptions for config in files.configs)
    for each in files.definitions:
        path, by_format = files.real(each.path), each.loading.longest_description
        if each.program and each.kind != "subagent" and (listing := _listing(files, each.program)):
            limit, effect = listing.longest, f"{each.program.title} shows the model only the first"
            effect = f"{each.program.title} leaves out a skill that has over" if listing.markup else effect
        elif each.kind == "skill" and by_format and (each.program or (may_be_cut and path not in listed)):
            limit, effect = by_format, "the Agent Skills format allows"
        else:
            continue
        if (length := len(_description(files, each) or "")) > limit:
            cause = f"The description has {length:,} characters, and {effect} {limit:,}."
            line = files.line_with(path, "description:")
            yield Problem("description", path, line, cause, "Shorten it, and move the details to the body.")


def _listing(files: LintedFiles, program: Program) -> Listing | None:
    model = next((agent.model_name() for agent in files.agents_of(program)), None)
    return program.loading.listing(files.tree, model or "") if program.loading.listing else None


def crowded_out(files: LintedFiles, program: Program) -> dict[str, str]:
    """The names that the program lists without their description, each with its file."""
    if not (listing := _listing(files, program)):
        return {}
    own = [each for each in files.definitions if each.program is program and each.kind != "subagent"]
    own.sort(key=lambda each: (each.in_plugin, each.kind != "skill"))
    worst: dict[str, str] = {}
    # Users install plugins one by one, so each has to fit only beside the project's own skills.
    roots = (f"{program.folder}/", *program.skill_folders)
    for scope in dict.fromkeys([None, *(each.scope for each in own if each.in_plugin)]):
        paths, descriptions = {}, {}
        for each in own:
            is_listed = each.scope == scope if each.in_plugin else each.path.startswith(roots)
            if is_listed and (text := _description(files, each)) is not None:
                name = each.prefix + each.default_name
                paths[name], descriptions[name] = files.real(each.path), text[: listing.longest]
        worst |= {name: paths[name] for name in _left_out(descriptions, listing)}
    return worst


def _left_out(descriptions: Mapping[str, str], listing: Listing) -> Iterator[str]:
    room = listing.budget - listing.built_in
    if listing.markup:
        for name, description in sorted(descriptions.items()):
            room -= listing.markup + len(name) + len(html.escape(description))
            if room < 0:
                yield name
        return
    # Every name is listed. Then each description is added, in order, if it still fits.
    room -= sum(len(f"- {name}\n") for name in descriptions)
    for name, description in descriptions.items():
        if len(f": {description}") <= room:
            room -= len(f": {description}")
        elif description:
            yield name


def over_budget(files: LintedFiles, changed: Changed) -> Iterator[Problem]:
    """Which ones are left out varies with each user's habits, so only a rise in their number is new."""
    for program in READERS:
        listing, left = _listing(files, program), crowded_out(files, program)
        before = crowded_out(changed.base, program) if left and changed.base else {}
        if not listing or len(left) <= len(before):
            continue
        new = [name for name in left if name not in before]
        listed = (files.real(each.path) for each in files.definitions if each.program is program)
        suspects = [*(left[name] for name in new), *listed, listing.settings_file]
        cause = (
            f"The descriptions overflow {program.title}'s budget of {listing.budget:,} characters. It lists "
            f"{count(len(left), 'skill')} by name only{f', up from {len(before):,}' if before else ''}, "
            f"such as {names(new[:3])}."
        )
        fix = f"Shorten descriptions, or raise `{listing.budget_key}` in `{listing.settings_file}`."
        fix = fix if listing.budget_key else "Shorten descriptions, or split the skills among plugins."
        path = next((path for path in suspects if path in changed.paths), suspects[0])
        yield Problem("budget", path, None, cause, fix)


def _description(files: LintedFiles, each: Definition) -> str | None:
    """None for one that is not listed at all."""
    header, rules = files.header(each.path), each.loading
    if rules.hides(header):
        return None
    return " - ".join(str(header[key]).strip() for key in rules.description_keys if header.get(key))


def long_instructions(files: LintedFiles) -> Iterator[Problem]:
    for program in READERS:
        if not (limit := program.instruction_limit) or not files.ships_to(program):
            continue
        most = limit.size
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            most = int(settings_at(files.tree, limit.settings_file)[limit.key])
        # In each folder, a later one of its names replaces the usual file.
        by_folder = {
            PurePosixPath(name).parent: name
            for usual in program.instructions
            for name in files.names
            if posixpath.basename(name) == usual
        }
        sizes = {folder: len(files.tree.read(name) or b"") for folder, name in by_folder.items()}
        for folder, name in by_folder.items():
            room = most - sum(sizes.get(above, 0) for above in folder.parents)
            if 0 <= room < sizes[folder] and most:
                why = f"{program.title} reads only {most:,} bytes of instructions"
                why += "" if room == most else ", with those in the folders above"
                fix = f"Shorten it, or raise `{limit.key}` in `{limit.settings_file}`."
                yield from _cut("long-instructions", files, name, room, why, fix)


def long_skills(files: LintedFiles) -> Iterator[Problem]:
    for each in files.definitions:
        most = each.program and each.in_plugin and each.program.plugins.portable_skill_bytes
        if each.program and most and PORTABLE in plugins_holding(files.tree, each.path)[0].formats:
            why = f"With the `$schema` in this plugin's `plugin.json`, {each.program.title} reads only"
            fix = "Move details to reference files, or remove `$schema`."
            yield from _cut("long-skill", files, each.path, most, f"{why} {most:,} bytes of a skill", fix)


def _cut(kind: str, files: LintedFiles, path: str, room: int, why: str, fix: str) -> Iterator[Problem]:
    content = (files.tree.read(path) or b"").rstrip()
    if len(content) > room:
        cause = f"{why}, so the last {len(content) - room:,} of this file never reach the model."
        yield Problem(kind, files.real(path), content.count(b"\n", 0, room) + 1, cause, fix)
