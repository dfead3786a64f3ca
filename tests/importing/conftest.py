import json
import shutil
from dataclasses import dataclass

import pytest
import yaml

from agent_eval.cli.main import main
from agent_eval.config.case_files import parse_cases
from agent_eval.repo.readers.yaml_reader import read_yaml
from tests.support.grading import passes


@dataclass
class Imported:
    code: int
    log: str
    text: str | None

    @property
    def cases(self):
        assert self.code == 0, self.log
        return [placed.case for placed in parse_cases(read_yaml("cases.yml", self.text))]

    @property
    def data(self):
        assert self.code == 0, self.log
        return yaml.safe_load(self.text)

    def passes(self, answer):
        return all(passes(check, answer) for check in self.cases[0].checks)

    def is_refused(self, *messages):
        assert (self.code, self.text) == (2, None), self.log
        assert "Internal error" not in self.log, self.log
        assert all(message in self.log for message in messages), self.log
        return True


def jsonl(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


@pytest.fixture
def imported(tmp_path, monkeypatch, capsys):
    """Writes the files, and imports the first."""
    monkeypatch.chdir(tmp_path)

    def run(files, *options):
        for name, content in files.items():
            text = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        out = tmp_path / "out/cases.yml"
        shutil.rmtree(out.parent, ignore_errors=True)
        code = main(["import", next(iter(files)), "--out", "out/cases.yml", *options])
        return Imported(code, "".join(capsys.readouterr()), out.read_text() if out.exists() else None)

    return run
