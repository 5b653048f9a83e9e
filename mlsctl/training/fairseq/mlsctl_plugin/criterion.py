"""Label smoothing with any prior q: the label is (1-α)·onehot + α·q."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from fairseq.criterions import register_criterion
from fairseq.criterions.label_smoothed_cross_entropy import (
    LabelSmoothedCrossEntropyCriterion,
    LabelSmoothedCrossEntropyCriterionConfig,
)
from torch import Tensor


@dataclass
class PriorSmoothingConfig(LabelSmoothedCrossEntropyCriterionConfig):
    smoothing_prior: str = field(
        default="",
        metadata={"help": "a file of 'token probability' lines; by default the prior is uniform"},
    )
    autocast_bf16: bool = field(
        default=False, metadata={"help": "compute in bfloat16, and keep the weights in float32"}
    )


@register_criterion("prior_smoothed_cross_entropy", dataclass=PriorSmoothingConfig)
class PriorSmoothedCrossEntropy(LabelSmoothedCrossEntropyCriterion):
    """α is `--label-smoothing`."""

    def __init__(
        self,
        task: Any,
        sentence_avg: bool,
        label_smoothing: float,
        ignore_prefix_size: int = 0,
        report_accuracy: bool = False,
        smoothing_prior: str = "",
        autocast_bf16: bool = False,
    ) -> None:
        super().__init__(task, sentence_avg, label_smoothing, ignore_prefix_size, report_accuracy)
        symbols = task.target_dictionary.symbols
        uniform = [1 / len(symbols)] * len(symbols)
        # Not a buffer, which --fp16 would round.
        self.prior = torch.tensor(
            read_prior(Path(smoothing_prior), symbols) if smoothing_prior else uniform
        )
        self.autocast_bf16 = autocast_bf16

    def forward(self, model: Any, sample: dict[str, Any], reduce: bool = True) -> Any:
        if not self.autocast_bf16:
            return super().forward(model, sample, reduce)
        with torch.autocast(sample["target"].device.type, torch.bfloat16):
            return super().forward(model, sample, reduce)

    def compute_loss(
        self, model: Any, net_output: Any, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, Tensor]:
        log_probs, target = self.get_lprobs_and_target(model, net_output, sample)
        self.prior = self.prior.to(log_probs.device)
        with torch.autocast(log_probs.device.type, enabled=False):
            log_probs, is_padding = log_probs.float(), target == self.padding_idx
            nll = -log_probs.gather(1, target[:, None])[:, 0].masked_fill(is_padding, 0)
            against_prior = -(log_probs @ self.prior).masked_fill(is_padding, 0)
        loss = (1 - self.eps) * nll + self.eps * against_prior
        return (loss.sum(), nll.sum()) if reduce else (loss, nll)


def read_prior(path: Path, symbols: list[str]) -> list[float]:
    """The file must list the target dictionary in order, from `<s>` on."""
    with path.open(encoding="utf-8", newline="\n") as file:
        entries = [line.rstrip().rpartition(" ") for line in file]
    if [token for token, _, _ in entries] != symbols:
        raise ValueError(f"{path} was made for another dictionary than the target's")
    prior = [float(probability) for _, _, probability in entries]
    if min(prior) < 0 or not math.isclose(sum(prior), 1, abs_tol=1e-4):
        raise ValueError(f"the probabilities in {path} must not be negative, and must sum to 1")
    return prior
