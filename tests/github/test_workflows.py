"""What the shipped workflows promise about the cache, and what `doctor` says of older ones."""

import pytest
import yaml

from agent_eval.authoring.doctor.run import diagnose
from tests.support.project import ROOT

FLOWS = {path.stem: yaml.safe_load(path.read_text()) for path in (ROOT / "examples/workflows").glob("*.yml")}


def restores(job):
    return [step["with"] for step in job["steps"] if "cache/restore" in step.get("uses", "")]


@pytest.mark.parametrize("name", sorted(FLOWS))
def test_a_job_that_restores_no_cache_has_no_access_to_it(name):
    for job in FLOWS[name]["jobs"].values():
        assert restores(job) or job["cache-mode"] == "none"


def test_the_schedule_restores_the_entry_that_the_gate_saves():
    kept = restores(FLOWS["agent-eval-keep-cache"]["jobs"]["restore"])
    assert kept and kept == restores(FLOWS["agent-eval"]["jobs"]["gate"])


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("agent-eval-reviewed.yml", "cache-mode: none", "", "default branch's cache"),
        ("agent-eval-reviewed.yml", "cache-mode: none", "cache-mode: write", "default branch's cache"),
        ("agent-eval.yml", "cancel-in-progress:", "cancel-in-progress: true #", "cancels"),
        (
            "agent-eval.yml",
            "cancel-in-progress:",
            "cancel-in-progress: ${{ github.event_name != 'push' }} #",
            "cancels",
        ),
    ],
)
def test_doctor_notes_what_a_workflow_lacks(project, name, old, new, said):
    shipped = (ROOT / "examples/workflows" / name).read_text()
    project.start()
    for text, notes in ((shipped, 0), (shipped.replace(old, new), 1)):
        project.write({f".github/workflows/{name}": text})
        assert sum(said in note for note in diagnose(project.path).notes) == notes


def test_init_writes_the_shipped_schedule():
    written = (ROOT / "agent_eval/authoring/init/keep_cache.yml").read_text()
    assert written == (ROOT / "examples/workflows/agent-eval-keep-cache.yml").read_text()
