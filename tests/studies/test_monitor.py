"""A run's and a study's time left, on a clock that the test moves."""

from types import SimpleNamespace

import pytest

from mlsctl import progress
from mlsctl.studies.monitor import Advanced, Ended, Monitor


class Followed:
    """A study of four equal runs."""

    def __init__(self, monkeypatch):
        dataset, settings = SimpleNamespace(pairs={"train": 100}), SimpleNamespace(epochs=2)
        plans = [
            SimpleNamespace(run=SimpleNamespace(name=name), dataset=dataset, settings=settings)
            for name in "abcd"
        ]
        self.whole = progress.Task("study", total=1)
        self.monitor = Monitor(plans, self.whole)
        self.now = progress.time.monotonic()
        monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: self.now))

    def train(self, name, start, end, seconds):
        self.monitor.on_event(name, Advanced("Training", start, ""))
        self.now += seconds
        self.monitor.on_event(name, Advanced("Training", end, ""))


@pytest.fixture
def study(monkeypatch):
    followed = Followed(monkeypatch)
    yield followed
    followed.monitor.close()


def test_the_time_left_follows_the_pace_so_far(study):
    study.train("a", 0, 0.9, seconds=10_000)
    study.monitor.on_event("a", Ended("finished"))
    assert study.whole.done == 0.25
    assert study.whole.seconds_left == pytest.approx(30_000, rel=0.01)


def test_work_from_before_a_resume_is_done_but_sets_no_pace(study):
    study.train("a", 0.8, 0.8, seconds=0)
    assert study.whole.done == pytest.approx(0.2)
    assert study.whole.seconds_left is None
    study.train("a", 0.8, 1, seconds=2000)
    assert study.whole.seconds_left == pytest.approx(30_000, rel=0.01)


def test_runs_that_fail_or_need_no_training_set_no_pace(study):
    study.monitor.on_event("a", Ended("finished"))
    study.train("b", 0, 0.1, seconds=1000)
    study.monitor.on_event("b", Ended("failed", "It diverged."))
    assert study.whole.done == 0.5
    assert study.whole.seconds_left == pytest.approx(20_000, rel=0.01)


def test_a_slow_spell_is_forgotten_and_a_pause_is_not_the_end(study):
    run = progress.Task("Training", total=1_000_000)
    for seconds, tokens in [(10, 10)] * 1000 + [(10, 1000)] * 31:
        study.now += seconds
        run.advance(tokens)
    assert run.rate == pytest.approx(100)
    assert run.seconds_left == pytest.approx(9590)
    study.now += 900
    run.advance(0)
    assert run.rate == pytest.approx(25)

    study.train("a", 0, 1, seconds=100_000)
    for name in "bc":
        study.train(name, 0, 1, seconds=2000)
    assert study.whole.seconds_left == pytest.approx(2000)
