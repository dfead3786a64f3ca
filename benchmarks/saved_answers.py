"""A model server that gives saved answers, and writes the prompts that it has no answer for into batches.

So a model that has no API can answer, in rounds. A batch is `batches/NAME.md`. Its answers go into
`answers/NAME.md`, each under a line `=== ID ===`.
"""

import hashlib
import json
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from benchmarks.loopback_model import COMPLETION

BATCH_CHARACTERS = 160_000
_OPENING = """\
# Prompts to answer

Each PROMPT below is a separate conversation with a model. Reply to it as that model would, going by the
SYSTEM text above it and by nothing else in this file. Use no tool on its behalf.

Write all replies into {answers}, each under a line that holds only its id, like this:

=== 0123456789 ===
The reply.
"""


class Prompt(NamedTuple):
    model: str
    system: str
    user: str

    @property
    def id(self) -> str:
        return hashlib.sha256(json.dumps(self).encode()).hexdigest()[:10]


class SavedAnswers:
    def __init__(self, folder: Path, placeholders: Mapping[str, str]) -> None:
        """`placeholders` are what each model says where no answer is saved, so that the run goes on."""
        self.missing: list[Prompt] = []
        self._folder, self._placeholders = folder, placeholders
        self._answers: dict[str, str] = {}
        (folder / "answers").mkdir(exist_ok=True)
        for file in sorted((folder / "answers").glob("*.md")):
            parts = re.split(r"^=== (\w{10}) ===$", file.read_text(), flags=re.MULTILINE)[1:]
            self._answers.update(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))

    def answer(self, request: dict) -> str:
        system, *rest = request["messages"]
        turns = [f"({each['role']}) " * (len(rest) > 1) + each["content"] for each in rest]
        prompt = Prompt(request["model"], system["content"], "\n\n".join(turns))
        if prompt.id not in self._answers and prompt not in self.missing:
            self.missing.append(prompt)
        return self._answers.get(prompt.id, self._placeholders[prompt.model])

    @contextmanager
    def serving(self) -> Iterator[str]:
        saved = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                message = {"role": "assistant", "content": saved.answer(request)}
                body = json.dumps(COMPLETION | {"choices": [COMPLETION["choices"][0] | {"message": message}]})
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, *_: object) -> None:
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}/v1"
            finally:
                server.shutdown()

    def write_batches(self, name: str, rivals: Sequence[Sequence[Sequence[Prompt]]]) -> list[Path]:
        """Each item of `rivals` lists groups of prompts, which go into different batches."""
        groups = [group for each in rivals for group in sorted(each, key=lambda group: group[0].id)]
        size = len(_listed([prompt for group in groups for prompt in group]))
        batches: list[list[Prompt]] = [
            [] for _ in range(max(size // BATCH_CHARACTERS + 1, *map(len, rivals)))
        ]
        for group, batch in zip(groups, cycle(batches)):
            batch += group
        (self._folder / "batches").mkdir(exist_ok=True)
        paths = []
        for batch in filter(None, batches):
            ids = "".join(sorted(prompt.id for prompt in batch))
            path = self._folder / "batches" / f"{name}-{hashlib.sha256(ids.encode()).hexdigest()[:6]}.md"
            path.write_text(_OPENING.format(answers=self._folder / "answers" / path.name) + _listed(batch))
            paths.append(path)
        return paths


def _listed(prompts: Sequence[Prompt]) -> str:
    """Prompts with the same system text stand under one copy of it."""
    by_system: dict[str, str] = {}
    for prompt in sorted(prompts, key=lambda prompt: prompt.id):
        by_system.setdefault(prompt.system, f"\n{'#' * 30} SYSTEM\n{prompt.system}\n")
        by_system[prompt.system] += f"\n{'#' * 30} PROMPT {prompt.id}\n{prompt.user}\n"
    return "".join(by_system.values())
