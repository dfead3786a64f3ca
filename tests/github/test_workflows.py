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
        ("agent-eval-commands.yml", "cache-mode: read", "", "default branch's cache"),
        ("agent-eval-commands.yml", "cache-mode: read", "cache-mode: write", "default branch's cache"),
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


@pytest.mark.parametrize("name", ["keep_cache", "commands"])
def test_init_writes_the_shipped_workflows(name):
    written = (ROOT / f"agent_eval/authoring/init/{name}.yml").read_text()
    assert written == (ROOT / f"examples/workflows/agent-eval-{name.replace('_', '-')}.yml").read_text()


def test_the_job_that_runs_a_forks_code_cannot_start_workflows():
    reviewed, rerun = FLOWS["agent-eval-commands"]["jobs"].values()
    assert "actions" not in reviewed["permissions"] and "secrets." not in str(rerun)
