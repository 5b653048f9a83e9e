"""Taking turns, so that a machine whose speed drifts treats all contenders alike."""

import logging
import time
from collections.abc import Callable, Mapping

log = logging.getLogger(__name__)

# OpenMP's threads go on spinning for up to 0.2 s after their work, on the next contender's cores.
SECONDS_TO_SETTLE = 0.25


def seconds_for(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def alternate(
    contenders: Mapping[str, Callable[[], float]], rounds: int, *, warm_up: bool = True
) -> dict[str, list[float]]:
    """Each contender's figure in each round. The order is reversed from one round to the next."""
    if warm_up:
        for measure in contenders.values():
            measure()
    figures: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(rounds):
        for name in reversed(figures) if number % 2 else figures:
            time.sleep(SECONDS_TO_SETTLE)
            figures[name].append(contenders[name]())
        latest = ", ".join(f"{name} {values[-1]:,.2f}" for name, values in figures.items())
        log.info("  round %d of %d: %s", number + 1, rounds, latest)
    return figures
