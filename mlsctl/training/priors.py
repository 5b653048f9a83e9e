"""The smoothing prior of a run. Both engines train with this one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlsctl.data.dataset import Dataset
from mlsctl.data.dictionary import TokenClass
from mlsctl.data.layout import Vocab
from mlsctl.errors import DamagedFileError, MlsctlError
from mlsctl.extensions import Function
from mlsctl.models.weights import load_notes, load_weights, save_weights
from mlsctl.smoothing import masked_prior, uniform_prior, weighted_prior
from mlsctl.training.losses import seed_libraries
from mlsctl.training.settings import Variant

STORED_PRIOR = "prior.safetensors"

_TOKENS_AT_A_TIME = 2**24  # bincount copies its input to 64 bits.


@dataclass(frozen=True)
class Vocabulary:
    """What a user's prior is given. Each has a value for each entry of the target dictionary."""

    symbols: list[str]
    target_counts: Tensor
    """How often it is in the training targets. EOS counts once a sentence."""
    is_source_only: Tensor

    def __len__(self) -> int:
        return len(self.symbols)


def smoothing_prior(dataset: Dataset, variant: Variant, run_folder: Path | None = None) -> Tensor:
    """A float32 probability for each entry of the target dictionary.

    A user's own prior is read from the run, so its code is not imported.
    """
    if "smoothing" in variant.functions and run_folder:
        return stored_prior(run_folder, variant)
    match variant.smoothing, variant.betas:
        case "none" | "ls", _:
            prior = uniform_prior(len(dataset.dictionaries(variant.vocab)[1]))
        case "unigram", _:
            counts = _target_counts(dataset, variant.vocab).double()
            prior = counts / counts.sum()
        case "mls", _:
            target, common, _ = _classes(dataset)
            prior = masked_prior(target | common)
        case "wls", tuple(betas):
            try:
                prior = weighted_prior(_classes(dataset), betas)
            except ValueError as error:
                raise MlsctlError(f"These betas do not suit the data: {error}.") from None
        case _:
            raise MlsctlError(f"There is no built-in prior '{variant.smoothing}'.")
    return prior.float()


def own_prior(function: Function, dataset: Dataset, vocab: Vocab) -> Tensor:
    """Call the user's function, and check and normalise its weights."""
    symbols = dataset.dictionaries(vocab)[1].symbols
    counts = _target_counts(dataset, vocab)
    is_source_only = _classes(dataset)[2] if vocab == "shared" else torch.zeros_like(counts).bool()
    seed_libraries(0)  # The seeds of an arm share one prior.
    compute = function.load()
    with function.reporting_errors():
        returned = compute(Vocabulary(list(symbols), counts, is_source_only))
    weights = _checked(returned, symbols, f"The prior {function}")
    weights = weights / weights.max()  # Their sum could overflow.
    return (weights / weights.sum()).float()


def store_prior(run_folder: Path, variant: Variant, prior: Tensor) -> None:
    save_weights(run_folder / STORED_PRIOR, {"prior": prior}, {"smoothing": variant.smoothing})


def stored_prior(run_folder: Path, variant: Variant) -> Tensor:
    path = run_folder / STORED_PRIOR
    tensors = load_weights(path)
    if load_notes(path).get("smoothing") != variant.smoothing or "prior" not in tensors:
        raise DamagedFileError(f"{path} is not this run's prior.", "Restore it from a copy.")
    return tensors["prior"]


def _checked(returned: Any, symbols: list[str], subject: str) -> Tensor:
    remedy = f"Return a weight of 0 or more for each of the {len(symbols):,} `vocab.symbols`."
    try:
        weights = torch.as_tensor(returned, dtype=torch.float64, device="cpu").detach()
    except (TypeError, ValueError, RuntimeError):
        raise MlsctlError(f"{subject} returned {type(returned).__name__}.", remedy) from None
    if weights.shape != (len(symbols),):
        raise MlsctlError(f"{subject} returned the shape {tuple(weights.shape)}.", remedy)
    faults = {"NaN": weights.isnan(), "a negative weight": weights < 0, "infinity": weights.isinf()}
    for fault, where in faults.items():
        if tokens := where.nonzero().flatten().tolist():
            first = symbols[tokens[0]]
            cause = f"{subject} gave {fault} to {len(tokens):,} token(s), such as {first!r}."
            raise MlsctlError(cause, remedy)
    if not weights.any():
        raise MlsctlError(f"{subject} gave every token the weight 0.", "One must be above zero.")
    return weights


def _classes(dataset: Dataset) -> list[Tensor]:
    """Masks of the target-only, common and source-only tokens."""
    classes = torch.tensor(dataset.token_classes())
    return [classes == kind for kind in (TokenClass.TARGET, TokenClass.COMMON, TokenClass.SOURCE)]


def _target_counts(dataset: Dataset, vocab: Vocab) -> Tensor:
    """Not the dictionary's counts: a joint one's include the source text, and none has EOS."""
    tokens = dataset.binarized("train", vocab)[1].tokens
    counts = np.zeros(len(dataset.dictionaries(vocab)[1]), np.int64)
    for start in range(0, len(tokens), _TOKENS_AT_A_TIME):
        counts += np.bincount(tokens[start : start + _TOKENS_AT_A_TIME], minlength=len(counts))
    return torch.from_numpy(counts)
