"""`--debug`, and the runner's debug setting."""

import pytest

from agent_eval.cli.main import COMMANDS, main
from tests.support.project import COMMAND_AGENT, HARMLESS, behaviour


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_the_flag(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert "--debug" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "env", "shown"),
    [([], {}, False), (["--debug"], {}, True), ([], {"RUNNER_DEBUG": "1"}, True)],
)
def test_an_error_has_its_traceback_only_when_asked(project, flags, env, shown):
    done = project.start().cli("run", "--base", "nowhere", *flags, env=env)
    assert (done.returncode, "Traceback" in done.stdout) == (2, shown)


def test_the_log_masks_secrets_and_holds_no_workflow_command(project):
    crash = behaviour("sys.exit('first\\n::error::second ##[error] ' + os.environ['KEY'])")
    project.start(agent=COMMAND_AGENT | {"env": "KEY"}, trials=1).write(HARMLESS | crash)
    log = project.cli("run", "--debug", env={"KEY": "a-long-secret"}).stdout
    lines = [line for line in log.splitlines() if line.startswith("debug ")]
    assert any("::error::second ##\\[error] ***" in line for line in lines)
    assert any("Changed: prompts/behaviour.py" in line for line in lines)
    assert "a-long-secret" not in log and "\n::" not in log and "##[" not in log
    assert any("Trial 1 of " in line and " (head): " in line for line in lines)
