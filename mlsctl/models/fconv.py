"""The convolutional sequence-to-sequence model, as fairseq defines and initialises it."""

from dataclasses import dataclass, field
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from mlsctl.data.dictionary import PAD
from mlsctl.models.base import DecoderState, TranslationModel
from mlsctl.models.dropout import Dropout
from mlsctl.models.fconv_layers import (
    SQRT_HALF,
    Fixed,
    GatedConvolution,
    Linear,
    Source,
    SourceAttention,
    WeightNormalised,
)
from mlsctl.models.settings import ModelSettings, parse_convolutions

FIRST_POSITION = PAD + 1
"""The table of positions has this many rows more than a sentence may have subwords."""


class FConv(TranslationModel):
    def __init__(self, settings: ModelSettings, source_size: int, target_size: int) -> None:
        super().__init__()
        self.encoder = Encoder(settings, source_size)
        self.decoder = Decoder(settings, target_size)

    def forward(self, source: Tensor, previous: Tensor) -> Tensor:
        return self.decoder(previous, self.encoder(source), _Memory())

    def output_layer(self) -> tuple[Tensor, Tensor]:
        layer = self.decoder.fc3
        return layer.matrix() if isinstance(layer, Linear) else layer.weight, layer.bias

    def start_decoding(self, source: Tensor) -> DecoderState:
        return _CachedDecoder(self.decoder, self.encoder(source))


class _Stack(nn.Module):
    """What the encoder and decoder have alike."""

    def __init__(self, settings: ModelSettings, vocabulary_size: int, convolutions: str) -> None:
        super().__init__()
        widths, kernels = zip(*parse_convolutions(convolutions), strict=True)
        self.widths = widths
        self.embed_tokens = _embedding(vocabulary_size, settings.width)
        self.embed_positions = _embedding(FIRST_POSITION + settings.max_positions, settings.width)
        self.dropout = Dropout(settings.dropout)
        self.fc1 = Linear(settings.width, widths[0], settings.dropout)
        self.projections = nn.ModuleDict()  # For the residual, in layers that change the width.
        self.convolutions = nn.ModuleList()
        for layer, (inputs, outputs) in enumerate(pairwise([widths[0], *widths])):
            if inputs != outputs:
                self.projections[str(layer)] = Linear(inputs, outputs)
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


class Encoder(_Stack):
    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size, settings.encoder_convolutions)
        self.fc2 = Linear(self.widths[-1], settings.width)
        # Every decoder layer sends it a gradient through both the keys and the values.
        self._gradient_scale = 1 / (2 * len(parse_convolutions(settings.decoder_convolutions)))

    def forward(self, source: Tensor) -> Source:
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
        return Source(keys, (keys + embedded) * (SQRT_HALF * lengths.sqrt()), is_padding.mT)


@dataclass
class _Memory:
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


class Decoder(_Stack):
    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size, settings.decoder_convolutions)
        self.attention = nn.ModuleList(
            SourceAttention(channels, settings.width) for channels in self.widths
        )
        self.fc2 = Linear(self.widths[-1], settings.output_width)
        self.fc3: Linear | nn.Linear
        if settings.tie == "decoder":
            self.fc3 = nn.Linear(settings.output_width, vocabulary_size)
            self.fc3.weight = self.embed_tokens.weight
        else:
            self.fc3 = Linear(settings.output_width, vocabulary_size, settings.dropout)

    def forward(self, tokens: Tensor, source: Source, memory: _Memory) -> Tensor:
        """Read `tokens` (batch, length), which follow those in `memory`."""
        fixed = memory.fixed
        embedded = self.embed(tokens, memory.position)
        memory.position += tokens.size(1)
        x = self.fc1(embedded, fixed)
        for layer, kernel in enumerate(self.kernels):
            causal = memory.with_earlier_inputs(layer, self.dropout(x), kernel)
            y = self.convolutions[layer](causal, fixed)
            y = self.attention[layer](y, embedded, source, fixed)
            x = self.add_residual(layer, x, y, fixed)
        return self.dropout(self.fc2(x, fixed))


class _CachedDecoder(DecoderState):
    def __init__(self, decoder: Decoder, source: Source) -> None:
        self._decoder, self._source = decoder, source
        layers = [layer for layer in decoder.modules() if isinstance(layer, WeightNormalised)]
        self._memory = _Memory({each: each.matrix() for each in layers if each is not decoder.fc3})

    def step(self, tokens: Tensor) -> Tensor:
        return self._decoder(tokens[:, None], self._source, self._memory)[:, 0]

    def keep(self, rows: Tensor, sentences: Tensor | None = None) -> None:
        self._memory.inputs = {layer: x[rows] for layer, x in self._memory.inputs.items()}
        if sentences is not None:
            self._source = Source(*(part[sentences] for part in self._source))


def _embedding(rows: int, width: int) -> nn.Embedding:
    table = nn.Embedding(rows, width, padding_idx=PAD)
    nn.init.normal_(table.weight, std=0.1)
    nn.init.zeros_(table.weight[PAD])
    return table
