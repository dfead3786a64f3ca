"""The composite action and the Docker action are one action to their users."""

import os
import subprocess

import pytest
import yaml

from tests.support.project import ROOT

DOCKER, COMPOSITE = (
    yaml.safe_load((ROOT / path).read_text()) for path in ("action.yml", "runner/action.yml")
)
STEPS = {step["id"]: step for step in COMPOSITE["runs"]["steps"]}


def test_the_inputs_are_the_same():
    assert COMPOSITE["inputs"] == DOCKER["inputs"]


def test_each_input_reaches_the_gate_under_the_name_that_docker_gives_it():
    passed = {name: value for name, value in STEPS["gate"]["env"].items() if name.startswith("INPUT_")}
    assert passed == {f"INPUT_{name.upper()}": f"${{{{ inputs.{name} }}}}" for name in DOCKER["inputs"]}


def test_the_outputs_are_the_same_and_come_from_the_gate():
    assert COMPOSITE["outputs"] == {
        name: output | {"value": f"${{{{ steps.gate.outputs.{name} }}}}"}
        for name, output in DOCKER["outputs"].items()
    }


@pytest.mark.parametrize(("given", "used"), [({}, "/runner/temp"), ({"TMPDIR": "/own"}, "/own")])
def test_workspaces_are_on_the_runners_disk_unless_the_job_names_a_folder(tmp_path, given, used):
    python = tmp_path / "python"
    python.write_text('#!/bin/sh\necho "$TMPDIR"\n')
    python.chmod(0o755)
    env = {"PATH": os.environ["PATH"], "AGENT_EVAL_PYTHON": str(python), "RUNNER_TEMP": "/runner/temp"}
    said = subprocess.check_output(["bash", "-c", STEPS["gate"]["run"]], env=env | given, text=True)
    assert said == f"{used}\n"


def test_nothing_is_interpolated_into_shell_text():
    assert not [step for step in STEPS.values() if "${{" in step["run"]]
