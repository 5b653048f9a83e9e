import gc
import os

from mlsctl.data.pipeline import workers

FREED_BY = []


class Garbage:
    def __init__(self):
        self.cycle = self

    def __del__(self):
        FREED_BY.append(os.getpid())


def frees_it(_):
    gc.collect()
    return os.getpid() in FREED_BY


def test_a_worker_leaves_its_parents_garbage_alone(monkeypatch):
    monkeypatch.setattr(workers, "available_cores", lambda: 2)
    gc.disable()
    try:
        Garbage()
        assert workers.map_all(frees_it, [1, 2], large=True) == [False, False]
    finally:
        gc.enable()
    assert frees_it(None)
