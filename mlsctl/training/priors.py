"""The smoothing prior of a run. Both engines train with this one."""

import torch
from torch import Tensor

from mlsctl.data.dataset import Dataset
from mlsctl.data.dictionary import TokenClass
from mlsctl.smoothing import masked_prior, uniform_prior, weighted_prior
from mlsctl.training.settings import Variant


def smoothing_prior(dataset: Dataset, variant: Variant) -> Tensor:
    """A float32 probability for each entry of the target dictionary."""
    if variant.smoothing in ("none", "ls"):
        return uniform_prior(len(dataset.dictionaries(variant.vocab)[1])).float()
    classes = torch.tensor(dataset.token_classes())
    target, common, source = (
        classes == kind for kind in (TokenClass.TARGET, TokenClass.COMMON, TokenClass.SOURCE)
    )
    if variant.betas:
        return weighted_prior([target, common, source], variant.betas).float()
    return masked_prior(target | common).float()
