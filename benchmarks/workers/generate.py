"""fairseq-generate's search, with the model loaded once: `generate.py CHECKPOINT BEAM LONGEST`."""

import importlib
import logging
import sys
from argparse import Namespace
from pathlib import Path

import torch

from benchmarks.workers.serving import serve


class Generator:
    def __init__(self, checkpoint: Path, beam: int, longest: int) -> None:
        from fairseq.checkpoint_utils import load_model_ensemble_and_task

        self._models, settings, self._task = load_model_ensemble_and_task(
            [str(checkpoint)], {"data": str(checkpoint.parent)}
        )
        self._models[0].prepare_for_inference_(settings)
        self._generators = {
            sampling: self._task.build_generator(
                self._models,
                Namespace(beam=1 if sampling else beam, sampling=sampling, max_len_b=longest),
            )
            for sampling in (False, True)
        }

    def translate(
        self, sources: list[list[int]], batch_size: int, sampling: bool
    ) -> list[list[int]]:
        """The best ids for each source, without EOS."""
        data = self._task.build_dataset_for_inference(
            [torch.tensor(source) for source in sources], [len(source) for source in sources]
        )
        batches = self._task.get_batch_iterator(
            data, max_sentences=batch_size, disable_iterator_cache=True
        )
        best = {}
        for batch in batches.next_epoch_itr(shuffle=False):
            found = self._task.inference_step(self._generators[sampling], self._models, batch)
            for line, hypotheses in zip(batch["id"].tolist(), found, strict=True):
                best[line] = hypotheses[0]["tokens"][:-1].tolist()
        return [best[line] for line in range(len(sources))]


def main() -> None:
    logging.disable(logging.INFO)  # fairseq logs to standard output, which carries the answers.
    importlib.import_module("launch")
    serve(translate=Generator(Path(sys.argv[1]), *map(int, sys.argv[2:])).translate)


if __name__ == "__main__":
    main()
