import io
import sys

from agent_eval.reports import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_log_gets_a_line_now_and_then(capsys):
    with progress.progress_bar() as update:
        for done in range(100):
            update(done, 100)
    assert capsys.readouterr() == ("", "Trials: 0 of 100 done\n")


def test_a_terminal_gets_a_bar_whose_total_grows_and_its_cursor_back(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with progress.progress_bar() as update:
        update(4, 4)
        update(5, 12)
    assert "5/12" in terminal.getvalue()
    assert terminal.getvalue().rfind("\x1b[?25h") > terminal.getvalue().rfind("\x1b[?25l")
