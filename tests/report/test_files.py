import json
import re
from pathlib import Path

import pytest

from agent_eval.core.errors import FatalError
from agent_eval.core.results import CaseResult, WholeTranscript
from agent_eval.report import files
from agent_eval.report.format import Report
from tests.report import shapes


@pytest.mark.parametrize("name", files.FORMATS)
def test_each_format_is_written_as_utf8_into_a_new_folder(name, tmp_path):
    path = tmp_path / "new" / "folder" / files.FORMATS[name].file_name
    files.write(shapes.critical(), name, path)
    assert "締切が明日の記事" in path.read_text(encoding="utf-8")


def test_json_has_the_verdict_and_reads_back():
    written = "".join(files.FORMATS["json"].render(shapes.mixed()))
    assert json.loads(written)["verdict"] == "fail"
    assert Report.model_validate_json(written) == shapes.mixed()


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(FatalError, match="could not be written: Is a directory") as raised:
        files.write(Report(), "json", tmp_path)
    assert raised.value.path == str(tmp_path)


def test_the_manual_names_every_json_field():
    class WithEveryPart(Report):
        cases: list[CaseResult]
        transcript: WholeTranscript
        shard: None = None  # Only the merge reads it.

    schema = WithEveryPart.model_json_schema(mode="serialization")
    fields = {field for part in (schema, *schema["$defs"].values()) for field in part.get("properties", ())}
    manual = (Path(__file__).parents[2] / "docs/reference/report.md").read_text(encoding="utf-8")
    assert fields - set(re.findall(r"`(\w+)`", manual)) == set()
