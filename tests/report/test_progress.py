import io
import sys

from agent_eval.report import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_log_gets_a_line_now_and_then(capsys):
    with progress.progress_bar() as update:
        for done in range(100):
            update(done, 100)
    assert capsys.readouterr() == ("", "Trials: 0 of 100 done\n")


def test_a_log_says_at_once_what_the_run_waits_for(capsys):
    with progress.progress_bar() as update:
        update(0, 100)
        for _ in range(3):
            update(7, 100, "the rate limit of models.test")
    assert capsys.readouterr().err.splitlines()[1:] == [
        "Trials: 7 of 100 done, waiting for the rate limit of models.test"
    ]


def test_a_terminal_gets_a_bar_whose_total_grows_and_its_cursor_back(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with progress.progress_bar() as update:
        update(4, 4)
        update(4, 4, "[::1]:8000 to recover")
        update(5, 12)
    assert "5/12" in terminal.getvalue() and "waiting for [::1]:8000 to recover" in terminal.getvalue()
    assert terminal.getvalue().rfind("\x1b[?25h") > terminal.getvalue().rfind("\x1b[?25l")
