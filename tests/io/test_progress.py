import sys

import pytest

from sensmap.io import progress


@pytest.mark.parametrize(
    ("terminal", "show", "delay", "shown"),
    [
        (True, True, 0, True),
        (False, True, 0, False),
        (True, False, 0, False),
        (True, True, 9, False),
    ],
)
def test_only_long_work_on_a_terminal_gets_a_bar(capsys, monkeypatch, terminal, show, delay, shown):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(progress, "DELAY_SECONDS", delay)
    with progress.progress_bar(10, "row", show=show) as advance:
        advance(4)
        advance(6)
    assert ("4/10" in capsys.readouterr().err) == shown
