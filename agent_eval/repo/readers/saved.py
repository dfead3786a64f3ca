"""Reads back the JSON that an earlier command saved."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from agent_eval.core.errors import FatalError
from agent_eval.core.limits import MIB
from agent_eval.repo.readers.file_text import decoded

M = TypeVar("M", bound=BaseModel)


def read_saved(model: type[M], path: Path, *, what: str, fix: str, most_bytes: int, to_shrink: str) -> M:
    try:
        if path.stat().st_size > most_bytes:
            cause = f"The {what} is over the limit of {most_bytes // MIB} MiB."
            raise FatalError(cause, fix=to_shrink, path=str(path))
        return model.model_validate_json(decoded(str(path), path.read_bytes()))
    except OSError as error:
        raise FatalError(f"The {what} cannot be read: {error.strerror}.", fix=fix, path=str(path)) from None
    except ValidationError as error:
        cause = f"This is not a whole {what}: {error.errors()[0]['msg']}."
        raise FatalError(cause, fix=fix, path=str(path)) from None
