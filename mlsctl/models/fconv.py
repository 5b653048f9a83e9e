"""The convolutional sequence-to-sequence model, as fairseq defines and initialises it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from mlsctl.data.dictionary import PAD
from mlsctl.models.base import DecoderState, Indices, RowGroups, TranslationModel
from mlsctl.models.dropout import Dropout
from mlsctl.models.settings import ModelSettings, parse_convolutions

SQRT_HALF = math.sqrt(0.5)
"""Keeps the variance of a sum of two terms that of each."""

Fixed = Mapping[nn.Module, Tensor]
"""Matrices that were normalised beforehand, since they do not change during a search."""

FIRST_POSITION = PAD + 1
"""The table of positions has this many rows more than a sentence may have subwords."""


class WeightNormalized(nn.Module):
    """A map whose weights are a direction `weight_v` and a length `weight_g` for each output."""

    def __init__(self, shape: tuple[int, ...], output_axis: int, variance: float) -> None:
        super().__init__()
        self._input_axes = [axis for axis in range(len(shape)) if axis != output_axis]
        direction = torch.randn(shape) * math.sqrt(variance)
        self.bias = nn.Parameter(torch.zeros(shape[output_axis]))
        self.weight_g = nn.Parameter(self._length(direction))
        self.weight_v = nn.Parameter(direction)

    def matrix(self) -> Tensor:
        """(outputs, inputs)."""
        return self.weight_v * (self.weight_g / self._length(self.weight_v))

    def forward(self, x: Tensor, fixed: Fixed | None = None) -> Tensor:
        return functional.linear(x, fixed[self] if fixed else self.matrix(), self.bias)

    def _length(self, direction: Tensor) -> Tensor:
        return torch.linalg.vector_norm(direction, dim=self._input_axes, keepdim=True)


class NormalizedLinear(WeightNormalized):
    def __init__(self, inputs: int, outputs: int, dropout: float = 0.0) -> None:
        super().__init__((outputs, inputs), 0, (1 - dropout) / inputs)


class GatedConvolution(WeightNormalized):
    """A convolution to twice the channels, of which one half gates the other."""

    def __init__(self, inputs: int, outputs: int, kernel: int, dropout: float) -> None:
        super().__init__((kernel, inputs, 2 * outputs), 2, 4 * (1 - dropout) / (kernel * inputs))
        self.kernel = kernel

    def matrix(self) -> Tensor:
        return super().matrix().flatten(0, 1).T

    def forward(self, x: Tensor, fixed: Fixed | None = None) -> Tensor:
        """It adds no padding, so the result is `kernel - 1` positions shorter."""
        length = x.size(1) - self.kernel + 1
        windows = torch.cat([x[:, start : start + length] for start in range(self.kernel)], dim=2)
        return functional.glu(super().forward(windows, fixed))


class EncoderOutput(NamedTuple):
    """The encoded source, as every decoder layer attends to it."""

    keys: Tensor  # (sentences, length, width)
    values: Tensor  # (sentences, length, width), times the root of the sentence's length.
    is_padding: Tensor  # (sentences, 1, length)
    groups: RowGroups


class SourceAttention(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.in_projection = NormalizedLinear(channels, width)
        self.out_projection = NormalizedLinear(width, channels)

    def forward(
        self, x: Tensor, embedded: Tensor, source: EncoderOutput, fixed: Fixed | None
    ) -> Tensor:
        queries = (self.in_projection(x, fixed) + embedded) * SQRT_HALF
        # In a search, a sentence's hypotheses become its queries, and share its keys.
        scores = source.groups.spread(queries) @ source.keys.mT
        context = scores.masked_fill(source.is_padding, -torch.inf).softmax(2) @ source.values
        context = source.groups.collect(context).view_as(queries)
        return (self.out_projection(context, fixed) + x) * SQRT_HALF


class FConv(TranslationModel):
    def __init__(self, settings: ModelSettings, source_size: int, target_size: int) -> None:
        super().__init__()
        self.encoder = FConvEncoder(settings, source_size)
        self.decoder = FConvDecoder(settings, target_size)

    def forward(self, source: Tensor, prev_output_tokens: Tensor) -> Tensor:
        return self.decoder(prev_output_tokens, self.encoder(source), _InputBuffer())

    def output_layer(self) -> tuple[Tensor, Tensor]:
        layer = self.decoder.fc3
        return layer.matrix() if isinstance(layer, NormalizedLinear) else layer.weight, layer.bias

    def start_decoding(self, source: Tensor) -> DecoderState:
        return _FConvState(self.decoder, self.encoder(source))


class _FConvStack(nn.Module):
    """What the encoder and decoder have alike."""

    def __init__(self, settings: ModelSettings, vocabulary_size: int, convolutions: str) -> None:
        super().__init__()
        widths, kernels = zip(*parse_convolutions(convolutions), strict=True)
        self.widths = widths
        self.embed_tokens = _embedding(vocabulary_size, settings.width)
        self.embed_positions = _embedding(FIRST_POSITION + settings.max_positions, settings.width)
        self.dropout = Dropout(settings.dropout)
        self.fc1 = NormalizedLinear(settings.width, widths[0], settings.dropout)
        self.projections = nn.ModuleDict()  # For the residual, in layers that change the width.
        self.convolutions = nn.ModuleList()
        for layer, (inputs, outputs) in enumerate(pairwise([widths[0], *widths])):
            if inputs != outputs:
                self.projections[str(layer)] = NormalizedLinear(inputs, outputs)
            convolution = GatedConvolution(inputs, outputs, kernels[layer], settings.dropout)
            self.convolutions.append(convolution)
        self.kernels = kernels

    def embed(self, tokens: Tensor, start: int = 0) -> Tensor:
        positions = self.embed_positions.weight.narrow(0, FIRST_POSITION + start, tokens.size(1))
        return self.dropout(self.embed_tokens(tokens) + positions)

    def add_residual(self, layer: int, x: Tensor, y: Tensor, fixed: Fixed | None = None) -> Tensor:
        """`x` went into the layer, and `y` came out."""
        if str(layer) in self.projections:
            x = self.projections[str(layer)](x, fixed)
        return (x + y) * SQRT_HALF


class FConvEncoder(_FConvStack):
    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size, settings.encoder_convolutions)
        self.fc2 = NormalizedLinear(self.widths[-1], settings.width)
        # Every decoder layer sends it a gradient through both the keys and the values.
        self._gradient_scale = 1 / (2 * len(parse_convolutions(settings.decoder_convolutions)))

    def forward(self, source: Tensor) -> EncoderOutput:
        is_padding = (source == PAD)[:, :, None]
        embedded = self.embed(source)
        x = self.fc1(embedded)
        for layer, kernel in enumerate(self.kernels):
            inputs = self.dropout(x.masked_fill(is_padding, 0))
            centred = functional.pad(inputs, (0, 0, (kernel - 1) // 2, kernel // 2))
            x = self.add_residual(layer, x, self.convolutions[layer](centred))
        keys = self.fc2(x)
        if keys.requires_grad:
            keys.register_hook(lambda gradient: gradient * self._gradient_scale)
        lengths = (~is_padding).sum(1, keepdim=True, dtype=embedded.dtype)
        values = (keys + embedded) * (SQRT_HALF * lengths.sqrt())
        return EncoderOutput(keys, values, is_padding.mT, RowGroups(len(source)))


@dataclass
class _InputBuffer:
    """What the decoder has read so far."""

    fixed: Fixed | None = None
    position: int = 0
    inputs: dict[int, Tensor] = field(default_factory=dict)
    """For each layer, its last `kernel - 1` inputs."""

    def with_earlier_inputs(self, layer: int, x: Tensor, kernel: int) -> Tensor:
        earlier = self.inputs.get(layer)
        if earlier is None:
            earlier = x.new_zeros(len(x), kernel - 1, x.size(2))
        joined = torch.cat([earlier, x], dim=1)
        self.inputs[layer] = joined[:, x.size(1) :]
        return joined


class FConvDecoder(_FConvStack):
    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size, settings.decoder_convolutions)
        self.attention = nn.ModuleList(
            SourceAttention(channels, settings.width) for channels in self.widths
        )
        self.fc2 = NormalizedLinear(self.widths[-1], settings.output_width)
        self.fc3: NormalizedLinear | nn.Linear
        if settings.tie == "decoder":
            self.fc3 = nn.Linear(settings.output_width, vocabulary_size)
            self.fc3.weight = self.embed_tokens.weight
        else:
            self.fc3 = NormalizedLinear(settings.output_width, vocabulary_size, settings.dropout)

    def forward(self, tokens: Tensor, source: EncoderOutput, buffer: _InputBuffer) -> Tensor:
        """Read `tokens` (batch, length), which follow those in `buffer`."""
        fixed = buffer.fixed
        embedded = self.embed(tokens, buffer.position)
        buffer.position += tokens.size(1)
        x = self.fc1(embedded, fixed)
        for layer, kernel in enumerate(self.kernels):
            causal = buffer.with_earlier_inputs(layer, self.dropout(x), kernel)
            y = self.convolutions[layer](causal, fixed)
            y = self.attention[layer](y, embedded, source, fixed)
            x = self.add_residual(layer, x, y, fixed)
        return self.dropout(self.fc2(x, fixed))


class _FConvState(DecoderState):
    def __init__(self, decoder: FConvDecoder, source: EncoderOutput) -> None:
        self._decoder, self._source = decoder, source
        layers = [layer for layer in decoder.modules() if isinstance(layer, WeightNormalized)]
        self._buffer = _InputBuffer(
            {each: each.matrix() for each in layers if each is not decoder.fc3}
        )

    def step(self, tokens: Tensor) -> Tensor:
        return self._decoder(tokens[:, None], self._source, self._buffer)[:, 0]

    def reorder(self, rows: Tensor, sentences: Indices | None = None) -> None:
        self._buffer.inputs = {layer: x[rows] for layer, x in self._buffer.inputs.items()}
        keys, values, is_padding, groups = self._source
        kept = None if sentences is None else groups.update(sentences, rows.device)
        if kept is not None:
            self._source = EncoderOutput(keys[kept], values[kept], is_padding[kept], groups)


def _embedding(rows: int, width: int) -> nn.Embedding:
    table = nn.Embedding(rows, width, padding_idx=PAD)
    nn.init.normal_(table.weight, std=0.1)
    nn.init.zeros_(table.weight[PAD])
    return table
