"""The composite action and the Docker action are one action to their users."""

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


def test_nothing_is_interpolated_into_shell_text():
    assert not [step for step in STEPS.values() if "${{" in step["run"]]
