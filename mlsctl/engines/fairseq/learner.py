"""A running fairseq-train, behind the interface that the training loop drives."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from mlsctl.engines.batches import Corpus, Pairs
from mlsctl.engines.fairseq import environment
from mlsctl.engines.fairseq.session import Session
from mlsctl.engines.job import Job
from mlsctl.engines.learning import Totals
from mlsctl.errors import MlsctlError
from mlsctl.models.base import TranslationModel
from mlsctl.models.build import build_model
from mlsctl.models.weights import Weights, assign_weights, weights_of


class FairseqLearner:
    micro_batch_tokens: int | None = None

    def __init__(self, job: Job, session: Session) -> None:
        self._session = session
        self._model = build_model(job.settings, *job.dataset.dictionaries(job.settings.vocab))
        self._model.eval()
        self._is_model_stale = True
        device = torch.device(job.runtime.device)
        if session.reply()["device"] != device.type:
            raise MlsctlError(
                "The torch in fairseq's environment cannot use this GPU.",
                f"Add --device cpu, or give it a CUDA build. {environment.repair()}",
            )
        if job.settings.valid_metric == "bleu":  # Otherwise our copy never computes.
            self._model.to(device)

    @property
    def model(self) -> TranslationModel:
        """Our copy of fairseq's model, brought up to date."""
        if self._is_model_stale:
            assign_weights(self._model, self._fetch("give_weights"))
            self._is_model_stale = False
        return self._model

    def update(self, corpus: Corpus, batches: Sequence[Pairs], updates_done: int) -> Totals:
        """fairseq makes its own batches. Ours say where epochs end, so the two must agree."""
        self._is_model_stale = True
        totals = _totals(self._session.order("update"))
        if totals.tokens != (expected := corpus.count_tokens(*batches)):
            raise MlsctlError(
                f"This fairseq makes other batches than 0.12 does: update {updates_done + 1} had "
                f"{totals.tokens} tokens, not {expected}.",
                environment.repair(),
            )
        return totals

    def measure(self, corpus: Corpus) -> Totals:
        return _totals(self._session.order("validate"))

    def optimizer_tensors(self) -> Weights:
        return self._fetch("give_optimizer")

    def restore(
        self, weights: Mapping[str, Tensor], optimizer: Mapping[str, Tensor], updates_done: int
    ) -> None:
        assign_weights(self._model, weights)
        self._is_model_stale = False
        path = self._session.scratch / "state.pt"
        torch.save({"weights": weights_of(self._model), "optimizer": dict(optimizer)}, path)
        self._session.order("restore", path=str(path), updates=updates_done)
        path.unlink()

    def _fetch(self, order: str) -> Weights:
        path = self._session.scratch / "tensors.pt"
        self._session.order(order, path=str(path))
        tensors = torch.load(path, weights_only=True)
        path.unlink()
        return tensors


def _totals(sums: Mapping[str, Any]) -> Totals:
    return Totals(sums["loss"], sums["nll_loss"], round(sums["ntokens"]))
