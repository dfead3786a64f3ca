"""A parsed file that remembers its lines, so that a validation error can point at one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from agent_eval.core import limits
from agent_eval.core.errors import FatalError
from agent_eval.core.text import blank_in
from agent_eval.repo.readers.file_text import decoded

Location = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)

TOO_MANY_VALUES = f"more than {limits.YAML_VALUES:,} values (a mapping counts as {limits.MAPPING_VALUES})"

_WANTED = {
    "string_type": ("text", "Put it in quotes."),
    "model_type": ("a mapping", "Write it as `key: value` lines."),
    "dict_type": ("a mapping", "Write it as `key: value` lines."),
    "list_type": ("a list", "Write it as `[first, second]`."),
}


class Lines(dict[Location, int]):
    """In a very large file, later values go without their own line, which would take most of the memory."""

    _room = 4_000_000  # In machine words.

    def note(self, location: Location, line: int) -> None:
        is_case = len(location) == 1 and isinstance(location[0], int) and location[0] <= limits.CASES
        if (self._room > 0 or is_case) and location not in self:
            self[location] = line
            self._room -= len(location) + 20

    def given_twice(self, location: Location) -> str:
        first = f", first on line {self[location]}" if location in self else ""
        return f"`{location[-1]}` is given twice{first}."


@dataclass(frozen=True)
class Document:
    path: str
    data: Any
    lines: dict[Location, int] = field(default_factory=dict)
    cut: dict[Location, str] = field(default_factory=dict)
    """The comments that look like the rest of the value before them, as in `Close issue #12`."""

    def line(self, location: Location) -> int:
        """The line of that value, or else of the nearest one around it."""
        prefixes = (location[:length] for length in range(len(location), -1, -1))
        return next((self.lines[prefix] for prefix in prefixes if prefix in self.lines), 1)

    def problem(self, location: Location, cause: str, fix: str) -> FatalError:
        return FatalError(cause, fix=fix, path=self.path, line=self.line(location))

    def refuse_cut_text(self, is_text: Callable[[Location], bool]) -> None:
        for location in filter(is_text, self.cut):
            cause = f"YAML reads `{self.cut[location]}` as a comment, and leaves it out of the text."
            fix = "Put the whole text in quotes. If it is a comment, put two spaces before the `#`."
            raise self.problem(location, cause, fix)

    def validate(self, model: type[Model], data: Any, *, at: Sequence[Location], about: str = "") -> Model:
        """`at` lists where the data's parts may be in this file, the likeliest first."""
        try:
            return model.model_validate(data)
        except ValidationError as error:
            inner, cause, fix = _explain(error.errors()[0])
        places = (outer + inner[:length] for length in range(len(inner), -1, -1) for outer in at)
        place = next((place for place in places if place in self.lines), at[0])
        raise self.problem(place, about + cause, fix)


def _explain(error: ErrorDetails) -> tuple[Location, str, str]:
    location, kind = tuple(error["loc"]), error["type"]
    name = next((f"`{part}`" for part in reversed(location) if isinstance(part, str)), "This")
    if kind == "explained":
        context = error["ctx"]
        return location + ((context["key"],) if context["key"] else ()), context["cause"], context["fix"]
    if kind == "missing":
        return location, f"{name} is missing.", "Add it."
    if error["input"] is None or kind in ("too_short", "string_too_short"):
        return location, f"{name} is empty.", "Give it a value, or remove it."
    if kind != "value_error" and isinstance(error["input"], str) and (blank := blank_in(error["input"])):
        return location, f"{name} is not valid: it holds {blank}.", "Type it again with plain spaces."
    if kind in _WANTED:
        wanted, fix = _WANTED[kind]
        return location, f"{name} must be {wanted}.", fix
    if kind == "value_error":
        # The value is not repeated: it may be a key that was pasted by mistake.
        return location, f"{name} is not valid.", error["msg"].removeprefix("Value error, ")
    return location, f"{name} cannot be `{str(error['input'])[:60]}`.", f"{error['msg']}."


def read_saved(
    model: type[Model], path: Path, *, what: str, fix: str, most_bytes: int, to_shrink: str
) -> Model:
    """Reads back the JSON that an earlier command saved."""
    try:
        if path.stat().st_size > most_bytes:
            cause = f"The {what} is over the limit of {most_bytes // limits.MIB} MiB."
            raise FatalError(cause, fix=to_shrink, path=str(path))
        return model.model_validate_json(decoded(str(path), path.read_bytes()))
    except OSError as error:
        raise FatalError(f"The {what} cannot be read: {error.strerror}.", fix=fix, path=str(path)) from None
    except ValidationError as error:
        cause = f"This is not a whole {what}: {error.errors()[0]['msg']}."
        raise FatalError(cause, fix=fix, path=str(path)) from None
