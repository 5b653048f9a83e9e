"""Small models of each kind, and ways to compare their output."""

from mlsctl.runs.store import Run
from tests.conftest import sets

TRANSFORMER = sets("encoder_layers=2", "decoder_layers=1", "width=32", "ffn_width=48", "warmup=10")
PRE_NORM = [*TRANSFORMER, *sets("norm=pre", "activation=gelu", "tie=none")]
# Widths that change, kernels that are even, odd and one wide, and another output width.
FCONV = [
    *("--preset", "fconv-tiny"),
    *sets("encoder_convolutions=24:3,32:2,32:1", "decoder_convolutions=24:3,32:2,40:1"),
    *sets("width=16", "output_width=24", "tie=none", "batch_tokens=256"),
]
TIED_FCONV = [
    *("--preset", "fconv-tiny"),
    *sets("encoder_convolutions=24:3x2", "decoder_convolutions=24:3x2"),
    *sets("width=24", "output_width=24", "tie=decoder", "batch_tokens=256"),
]


def reported_subwords(cli, name):
    lines = Run(cli.workspace, name).reported("test").lines()
    return [" ".join(line.translations[0].subwords) for line in lines]


def agreement(ours, theirs):
    """The share of identical lines. A model that always says the same would prove little."""
    assert len(set(ours)) > len(ours) / 4
    return sum(a == b for a, b in zip(ours, theirs, strict=True)) / len(ours)
