"""The shape of a model."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from mlsctl.settings import Settings

Probability = Annotated[float, Field(ge=0, lt=1)]

MAX_LAYERS, MAX_WIDTH, MAX_KERNEL = 1000, 16_384, 99

_LIKE_LAYERS = re.compile(r" *([1-9]\d{0,17}):([1-9]\d{0,17})(?:x([1-9]\d{0,17}))? *", re.ASCII)
_ONLY_FOR = {
    "transformer": (
        *("encoder_layers", "decoder_layers", "ffn_width", "heads", "norm", "activation"),
        *("attention_dropout", "activation_dropout"),
    ),
    "fconv": ("encoder_convolutions", "decoder_convolutions", "output_width"),
}


def parse_convolutions(written: str) -> list[tuple[int, int]]:
    """Each layer's channels and kernel width, from such as `512:3x9,1024:3x4,2048:1`."""
    layers: list[tuple[int, int]] = []
    for part in written.split(","):
        if not (match := _LIKE_LAYERS.fullmatch(part)):
            raise ValueError("write CHANNELS:KERNELxLAYERS, such as 512:3x9,1024:3x4")
        channels, kernel, count = int(match[1]), int(match[2]), int(match[3] or 1)
        if channels > MAX_WIDTH or kernel > MAX_KERNEL or len(layers) + count > MAX_LAYERS:
            raise ValueError(
                f"the limits are {MAX_WIDTH:,} channels, a kernel of {MAX_KERNEL} and "
                f"{MAX_LAYERS:,} layers"
            )
        layers += [(channels, kernel)] * count
    return layers


def format_convolutions(layers: Iterable[tuple[int, int]]) -> str:
    groups = groupby(layers)
    return ",".join(f"{channels}:{kernel}x{len(list(run))}" for (channels, kernel), run in groups)


Convolutions = Annotated[
    str, AfterValidator(lambda written: format_convolutions(parse_convolutions(written)))
]


class ModelSettings(Settings):
    arch: Literal["transformer", "fconv"] = "transformer"
    """The Transformer, or fairseq's convolutional model."""
    encoder_layers: PositiveInt = 6
    """Encoder layers."""
    decoder_layers: PositiveInt = 6
    """Decoder layers."""
    width: Annotated[int, Field(ge=4, multiple_of=2)] = 512
    """Embedding and model dimension."""
    ffn_width: PositiveInt = 2048
    """Feed-forward hidden size."""
    heads: PositiveInt = 8
    """Attention heads."""
    norm: Literal["post", "pre"] = "post"
    """Layer normalisation after or before each block."""
    activation: Literal["relu", "gelu"] = "relu"
    """The feed-forward activation."""
    tie: Literal["none", "decoder", "all"] = "none"
    """Tie the decoder's input and output embeddings, or the encoder's too."""
    dropout: Probability = 0.3
    """Dropout on embeddings and on each block's output."""
    attention_dropout: Probability = 0.0
    """Dropout on attention weights."""
    activation_dropout: Probability = 0.0
    """Dropout inside the feed-forward blocks."""
    max_positions: Annotated[int, Field(ge=4)] = 1024
    """Maximum sentence length in subwords, EOS included."""
    encoder_convolutions: Convolutions = "512:3x20"
    """fconv's encoder layers, as CHANNELS:KERNELxLAYERS with commas between."""
    decoder_convolutions: Convolutions = "512:3x20"
    """fconv's decoder layers. Each attends to the source."""
    output_width: PositiveInt = 256
    """Dimension of fconv's output embeddings."""

    @property
    def unused_keys(self) -> tuple[str, ...]:
        """The settings that only the other family has."""
        return _ONLY_FOR[{"transformer": "fconv", "fconv": "transformer"}[self.arch]]

    @model_validator(mode="after")
    def _settings_suit_the_family(self) -> Self:
        for key in self.unused_keys:
            if getattr(self, key) != ModelSettings.model_fields[key].default:
                raise ValueError(
                    f"arch={self.arch} has no '{key}'. "
                    "Drop it, or start from a preset of the family that you want"
                )
        return self

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        if self.arch == "transformer" and self.width % self.heads:
            raise ValueError(f"'width' ({self.width}) must be a multiple of 'heads' ({self.heads})")
        if self.arch == "fconv" and self.tie == "all":
            raise ValueError("fconv cannot tie the encoder's embeddings. Use tie=decoder")
        if self.arch == "fconv" and self.tie == "decoder" and self.width != self.output_width:
            raise ValueError("tie=decoder needs 'width' and 'output_width' to be equal")
        return self
