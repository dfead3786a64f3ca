"""Descriptions that a program cuts or leaves out, so that the model cannot choose the skill by them."""

from collections.abc import Collection, Iterator, Mapping

from agent_eval.agents.programs.facts import Listing, Program
from agent_eval.agents.registry import FACTS
from agent_eval.core.text import count, names
from agent_eval.plan.lint.files import Definition, LintedFiles, Problem, line_with


def long_descriptions(files: LintedFiles) -> Iterator[Problem]:
    listed = {files.real(each.path) for each in files.definitions if each.loading.listing}
    may_be_cut = any(config.agent.cuts_descriptions for config in files.configs)
    for each in files.definitions:
        path, by_format = files.real(each.path), each.loading.longest_description
        if each.program and each.kind != "subagent" and (listing := _listing(files, each.program)):
            limit, effect = listing.longest, f"{each.program.title} shows the model only the first"
        elif each.kind == "skill" and by_format and (each.program or (may_be_cut and path not in listed)):
            limit, effect = by_format, "the Agent Skills format allows"
        else:
            continue
        if (length := len(_description(files, each) or "")) > limit:
            cause = f"The description has {length:,} characters, and {effect} {limit:,}."
            line = line_with(files.tree.text(path) or "", "description:")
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
    prefixes = {program.folder: "", **{f"{p.folder}:{p.name}": f"{p.name}:" for p in files.plugins}}
    for scope, prefix in prefixes.items():
        listed = {
            (prefix if each.in_plugin else "") + each.default_name: (
                files.real(each.path),
                text[: listing.longest],
            )
            for each in own
            if each.scope in (program.folder, scope) and (text := _description(files, each)) is not None
        }
        worst |= _left_out(listed, listing.budget - listing.built_in)
    return worst


def _left_out(listed: Mapping[str, tuple[str, str]], room: int) -> dict[str, str]:
    """Every name is listed. Then each description is added, in order, if it still fits."""
    room -= sum(len(f"- {name}\n") for name in listed)
    left = {}
    for name, (path, description) in listed.items():
        if len(f": {description}") <= room:
            room -= len(f": {description}")
        elif description:
            left[name] = path
    return left


def over_budget(files: LintedFiles, base: LintedFiles | None, changed: Collection[str]) -> Iterator[Problem]:
    """Which ones are left out varies with each user's habits, so only a rise in their number is new."""
    for program in FACTS.values():
        listing, left = _listing(files, program), crowded_out(files, program)
        before = crowded_out(base, program) if left and base else {}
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
        path = next((path for path in suspects if path in changed), suspects[0])
        yield Problem("budget", path, None, cause, fix)


def _description(files: LintedFiles, each: Definition) -> str | None:
    """None for one that is not listed at all."""
    header, rules = files.header(each.path), each.loading
    if rules.hiding_key and header.get(rules.hiding_key) == "true":
        return None
    return " - ".join(str(header[key]).strip() for key in rules.description_keys if header.get(key))
