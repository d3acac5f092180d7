import io
import time

from toys import ALGORITHMS, Drift

import quickstudy as qs


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_gets_a_bar_with_return_speed_and_time_left(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    agent = qs.train(Drift, ALGORITHMS["sac"], steps=20, eval_every=0, out=tmp_path).agent
    assert "step 20/20" in terminal.getvalue()
    agent.learn(10, lambda _: time.sleep(0.05))
    assert all(part in terminal.getvalue() for part in ("step 30/30", "return -", "steps/s", "left"))
