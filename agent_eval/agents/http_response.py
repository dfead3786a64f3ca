"""Finds the answer and the conversation's id in an `http` agent's response, by JSONPath."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator

from agent_eval.agents.http_request import as_text
from agent_eval.core.errors import TrialError
from agent_eval.core.schema import Text, invalid
from agent_eval.models.streams import data_in, split_events

if TYPE_CHECKING:
    from jsonpath import JSONPathMatch

# How ChatKit, LangChain and the providers' formats mark what the user said.
_USER = ("user", "human", "user_message")


def _from(root: str, path: str) -> str:
    return path if path.startswith("$") else root + path if path.startswith("[") else f"{root}.{path}"


def _checked(path: str) -> str:
    import jsonpath

    try:
        jsonpath.compile(_from("$", path), strict=True)
    except jsonpath.JSONPathError as error:
        fix = "Write it as `choices[0].text`, or as `data['my-key']` for a key with other characters."
        raise invalid(f"This is no JSONPath: {error.message}.", fix) from None
    return path


JsonPath = Annotated[Text, AfterValidator(_checked)]


class Body:
    """A stream is the list of its events. There, a path with no `$` starts at each event."""

    def __init__(self, text: str, *, is_stream: bool) -> None:
        self._root = "$[*]" if is_stream else "$"
        self._data: Any = None
        if is_stream:
            events = map(data_in, split_events([text.encode()]))
            self._data = [event for event in events if isinstance(event, dict | list)]
        else:
            with suppress(ValueError, RecursionError):
                self._data = json.loads(text)

    def first(self, path: str) -> Any:
        return next((match.obj for match in self._matches(path)), None)

    def answer(self, path: str) -> str | None:
        """Joined from all that the path finds. None if that is nothing."""
        matches = self._matches(path)
        if any(map(_is_the_users, matches)):
            # A check would find its words in the case's own input.
            raise TrialError(
                f"`{path}` (`answer`) finds the user's own message. Choose the agent's with a filter, "
                "as in `$[?@.item.type == 'assistant_message'].item.content[*].text`."
            )
        return "".join(as_text(match.obj) for match in matches) if matches else None

    def _matches(self, path: str) -> "list[JSONPathMatch]":
        import jsonpath

        # The library would parse a string again.
        if not isinstance(self._data, dict | list):
            return []
        try:
            found = jsonpath.finditer(_from(self._root, path), self._data, strict=True)
            return [match for match in found if match.obj is not None]
        except jsonpath.JSONPathError as error:
            raise TrialError(f"`{path}` cannot be applied to the response: {error.message}.") from None


def _is_the_users(match: "JSONPathMatch") -> bool:
    """Only a message counts: the response as a whole may have a `role` that means something else."""
    while (parent := match.parent) and parent.parent:
        holder, match = parent.obj, parent
        if isinstance(holder, dict) and (holder.get("role") in _USER or holder.get("type") in _USER):
            return True
    return False
