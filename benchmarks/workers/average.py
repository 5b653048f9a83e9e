"""The mean of a fairseq run's last checkpoints: `average.py FOLDER COUNT OUTPUT`.

fairseq's own script for this is not part of its package.
"""

import sys
from pathlib import Path

import torch


def main() -> None:
    folder, count, output = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    paths = [*folder.glob("checkpoint[0-9]*.pt"), folder / "checkpoint_last.pt"]
    loaded = (torch.load(path, weights_only=False) for path in paths)
    by_update = {state["optimizer_history"][-1]["num_updates"]: state for state in loaded}
    states = [by_update[update] for update in sorted(by_update)[-count:]]
    weights = {
        name: torch.stack([state["model"][name] for state in states]).mean(0)
        for name in states[0]["model"]
    }
    torch.save(states[-1] | {"model": weights}, output)


if __name__ == "__main__":
    main()
