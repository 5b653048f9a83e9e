"""The Transformer, as fairseq defines and initialises it."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from mlsctl.data.dictionary import PAD
from mlsctl.models.attention import Attention, causal_mask, padding_mask
from mlsctl.models.base import DecoderState, TranslationModel
from mlsctl.models.dropout import Dropout
from mlsctl.models.settings import ModelSettings

KeysAndValues = tuple[Tensor, Tensor]


class Transformer(TranslationModel):
    def __init__(self, settings: ModelSettings, source_size: int, target_size: int) -> None:
        super().__init__()
        self.encoder = Encoder(settings, source_size)
        self.decoder = Decoder(settings, target_size)
        if settings.tie == "all":
            self.decoder.embed_tokens.weight = self.encoder.embed_tokens.weight
        if settings.tie != "none":
            self.decoder.output_projection.weight = self.decoder.embed_tokens.weight

    def forward(self, source: Tensor, previous: Tensor) -> Tensor:
        return self.decoder(previous, *self.encoder(source))

    def output_layer(self) -> tuple[Tensor, None]:
        return self.decoder.output_projection.weight, None

    def start_decoding(self, source: Tensor, width: int) -> DecoderState:
        return _CachedDecoder(self.decoder, *self.encoder(source))


def sinusoids(length: int, width: int) -> Tensor:
    """All sines, then all cosines. fairseq counts positions from the one after the pad index."""
    half = width // 2
    frequencies = torch.exp(torch.arange(half) * -(math.log(10_000) / (half - 1)))
    angles = torch.arange(PAD + 1, PAD + 1 + length)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=1)


class _Stack(nn.Module):
    """What the encoder and decoder have around their layers."""

    positions: Tensor

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(vocabulary_size, settings.width, padding_idx=PAD)
        nn.init.normal_(self.embed_tokens.weight, std=settings.width**-0.5)
        nn.init.zeros_(self.embed_tokens.weight[PAD])
        table = sinusoids(settings.max_positions, settings.width)
        self.register_buffer("positions", table, persistent=False)
        self.dropout = Dropout(settings.dropout)
        self.layer_norm = nn.LayerNorm(settings.width) if settings.norm == "pre" else nn.Identity()

    def embed(self, tokens: Tensor, start: int = 0) -> Tensor:
        positions = self.positions[start : start + tokens.size(1)]
        scale = math.sqrt(self.embed_tokens.embedding_dim)
        return self.dropout(torch.add(positions, self.embed_tokens(tokens), alpha=scale))


class Encoder(_Stack):
    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        self.layers = nn.ModuleList(EncoderLayer(settings) for _ in range(settings.encoder_layers))

    def forward(self, source: Tensor) -> tuple[Tensor, Tensor]:
        """The encoded source (batch, length, width), and the mask that hides its padding."""
        x = self.embed(source)
        mask = padding_mask(source == PAD, x.dtype)
        for layer in self.layers:
            x = layer(x, mask)
        return self.layer_norm(x), mask


class Decoder(_Stack):
    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        self.layers = nn.ModuleList(DecoderLayer(settings) for _ in range(settings.decoder_layers))
        self.output_projection = nn.Linear(settings.width, vocabulary_size, bias=False)
        nn.init.normal_(self.output_projection.weight, std=settings.width**-0.5)

    def forward(self, previous: Tensor, encoded: Tensor, source_mask: Tensor) -> Tensor:
        x = self.embed(previous)
        mask = causal_mask(x)
        for layer, source in zip(self.layers, self.read(encoded), strict=True):
            x = layer(x, mask, source, source_mask)
        return self.layer_norm(x)

    def read(self, encoded: Tensor) -> list[KeysAndValues]:
        """The source as each layer attends to it."""
        layers = (layer for layer in self.layers if isinstance(layer, DecoderLayer))
        return [layer.encoder_attn.keys_and_values(encoded) for layer in layers]


class _Layer(nn.Module):
    """Self-attention, the feed-forward block, and the residual connection around each."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.is_pre_norm = settings.norm == "pre"
        self.activation = getattr(functional, settings.activation)
        self.dropout = Dropout(settings.dropout)
        self.activation_dropout = Dropout(settings.activation_dropout)
        self.self_attn = Attention(settings.width, settings.heads, settings.attention_dropout)
        self.self_attn_layer_norm = nn.LayerNorm(settings.width)
        self.fc1 = nn.Linear(settings.width, settings.ffn_width)
        self.fc2 = nn.Linear(settings.ffn_width, settings.width)
        self.final_layer_norm = nn.LayerNorm(settings.width)

    def residual(self, x: Tensor, norm: nn.Module, block: Callable[[Tensor], Tensor]) -> Tensor:
        if self.is_pre_norm:
            return x + self.dropout(block(norm(x)))
        return norm(x + self.dropout(block(x)))

    def feed_forward(self, x: Tensor) -> Tensor:
        return self.fc2(self.activation_dropout(self.activation(self.fc1(x))))


class EncoderLayer(_Layer):
    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        def attend(x: Tensor) -> Tensor:
            return self.self_attn(x, *self.self_attn.keys_and_values(x), mask)

        x = self.residual(x, self.self_attn_layer_norm, attend)
        return self.residual(x, self.final_layer_norm, self.feed_forward)


class DecoderLayer(_Layer):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.encoder_attn = Attention(settings.width, settings.heads, settings.attention_dropout)
        self.encoder_attn_layer_norm = nn.LayerNorm(settings.width)

    def forward(
        self,
        x: Tensor,
        mask: Tensor | None,
        source: KeysAndValues,
        source_mask: Tensor,
        past: "_Past | None" = None,
    ) -> Tensor:
        def attend_to_target(x: Tensor) -> Tensor:
            new = self.self_attn.keys_and_values(x)
            return self.self_attn(x, *(past.extend(new) if past else new), mask)

        def attend_to_source(x: Tensor) -> Tensor:
            # In a search, a sentence's hypotheses become its queries, and share its keys.
            by_sentence = x.reshape(len(source_mask), -1, x.size(-1))
            return self.encoder_attn(by_sentence, *source, source_mask).view_as(x)

        x = self.residual(x, self.self_attn_layer_norm, attend_to_target)
        x = self.residual(x, self.encoder_attn_layer_norm, attend_to_source)
        return self.residual(x, self.final_layer_norm, self.feed_forward)


class _Past:
    """One layer's keys and values for the tokens decoded so far."""

    def __init__(self) -> None:
        self._cached: list[Tensor] = []  # Each (rows, heads, steps, head width).

    def extend(self, new: KeysAndValues) -> KeysAndValues:
        if self._cached:
            self._cached = [torch.cat(both, dim=2) for both in zip(self._cached, new, strict=True)]
        else:
            self._cached = list(new)
        return self._cached[0], self._cached[1]

    def keep(self, rows: Tensor) -> None:
        self._cached = [cached.index_select(0, rows) for cached in self._cached]


class _CachedDecoder(DecoderState):
    def __init__(self, decoder: Decoder, encoded: Tensor, source_mask: Tensor) -> None:
        self._decoder = decoder
        self._sources = [(k.contiguous(), v.contiguous()) for k, v in decoder.read(encoded)]
        self._source_mask = source_mask
        self._pasts = [_Past() for _ in decoder.layers]
        self._position = 0

    def step(self, tokens: Tensor) -> Tensor:
        x = self._decoder.embed(tokens[:, None], self._position)
        for layer, source, past in zip(
            self._decoder.layers, self._sources, self._pasts, strict=True
        ):
            x = layer(x, None, source, self._source_mask, past)
        self._position += 1
        return self._decoder.layer_norm(x[:, 0])

    def keep(self, rows: Tensor, sentences: Tensor | None = None) -> None:
        for past in self._pasts:
            past.keep(rows)
        if sentences is not None:
            self._sources = [(k[sentences], v[sentences]) for k, v in self._sources]
            self._source_mask = self._source_mask[sentences]
