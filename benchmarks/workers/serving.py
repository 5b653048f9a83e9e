"""A worker's half of the conversation: one JSON value a line, each way."""

import json
import sys
from collections.abc import Callable
from typing import Any


def serve(**actions: Callable[..., Any]) -> None:
    """Say that the worker is ready, then answer calls until standard input ends."""
    print(json.dumps("ready"), flush=True)
    for line in sys.stdin:
        action, arguments = json.loads(line)
        print(json.dumps(actions[action](**arguments)), flush=True)
