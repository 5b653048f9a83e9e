"""The shape of a model."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from mlsctl.settings import Settings

Probability = Annotated[float, Field(ge=0, lt=1)]


class ModelSettings(Settings):
    arch: Literal["transformer"] = "transformer"
    """The family of model."""
    encoder_layers: PositiveInt = 6
    """Layers in the encoder."""
    decoder_layers: PositiveInt = 6
    """Layers in the decoder."""
    width: Annotated[int, Field(ge=4, multiple_of=2)] = 512
    """Size of the embeddings and of each layer's output."""
    ffn_width: PositiveInt = 2048
    """Size inside the feed-forward blocks."""
    heads: PositiveInt = 8
    """Attention heads."""
    norm: Literal["post", "pre"] = "post"
    """Whether layer normalisation comes after each block or before it."""
    activation: Literal["relu", "gelu"] = "relu"
    """The feed-forward blocks' non-linearity."""
    tie: Literal["none", "decoder", "all"] = "none"
    """Share one matrix between the decoder's input and output, or the encoder's input too."""
    dropout: Probability = 0.3
    """Dropout on embeddings and on each block's output."""
    attention_dropout: Probability = 0.0
    """Dropout on attention weights."""
    activation_dropout: Probability = 0.0
    """Dropout inside the feed-forward blocks."""
    max_positions: Annotated[int, Field(ge=4)] = 1024
    """The most subwords in a sentence, its end mark included."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"'width' ({self.width}) must be a multiple of 'heads' ({self.heads})")
        return self
