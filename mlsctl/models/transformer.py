"""The Transformer, as fairseq defines and initialises it."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from mlsctl.data.dictionary import PAD
from mlsctl.models.attention import Attention, Backpointers, SourceCache, TargetCache
from mlsctl.models.base import DecoderState, Indices, RowGroups, TranslationModel
from mlsctl.models.dropout import Dropout
from mlsctl.models.packing import AttentionLayout, Packed
from mlsctl.models.settings import ModelSettings
from mlsctl.onednn import Linear, fastest_linear

Attend = Callable[[Tensor], Tensor]
"""One layer's attention up to its output projection, from (tokens, width) to the same."""


class Transformer(TranslationModel):
    shares_rows = True

    def __init__(self, settings: ModelSettings, source_size: int, target_size: int) -> None:
        super().__init__()
        self.encoder = TransformerEncoder(settings, source_size)
        self.decoder = TransformerDecoder(settings, target_size)
        if settings.tie == "all":
            self.decoder.embed_tokens.weight = self.encoder.embed_tokens.weight
        if settings.tie != "none":
            self.decoder.output_projection.weight = self.decoder.embed_tokens.weight

    def forward(self, source: Tensor, prev_output_tokens: Tensor) -> Tensor:
        target = Packed.of_padded(prev_output_tokens)
        return target.padded(self.hidden_states(Packed.of_padded(source), target))

    def hidden_states(self, source: Packed, prev_output_tokens: Packed) -> Tensor:
        source_layout = AttentionLayout(source, self.encoder.heads)
        return self.decoder(
            prev_output_tokens, source, source_layout, self.encoder(source, source_layout)
        )

    def output_layer(self) -> tuple[Tensor, None]:
        return self.decoder.output_projection.weight, None

    def start_decoding(self, source: Tensor) -> DecoderState:
        packed = Packed.of_padded(source)
        layout = AttentionLayout(packed, self.encoder.heads)
        return _TransformerState(self.decoder, packed, layout, self.encoder(packed, layout))


def sinusoids(length: int, width: int) -> Tensor:
    """All sines, then all cosines. fairseq counts positions from the one after the pad index."""
    half = width // 2
    frequencies = torch.exp(torch.arange(half) * -(math.log(10_000) / (half - 1)))
    angles = torch.arange(PAD + 1, PAD + 1 + length)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=1)


class _TransformerStack(nn.Module):
    """What the encoder and decoder have around their layers."""

    positions: Tensor

    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__()
        self.heads = settings.heads
        self.embed_tokens = nn.Embedding(vocabulary_size, settings.width, padding_idx=PAD)
        nn.init.normal_(self.embed_tokens.weight, std=settings.width**-0.5)
        nn.init.zeros_(self.embed_tokens.weight[PAD])
        table = sinusoids(settings.max_positions, settings.width)
        self.register_buffer("positions", table, persistent=False)
        self.dropout = Dropout(settings.dropout)
        self.layer_norm = nn.LayerNorm(settings.width) if settings.norm == "pre" else nn.Identity()

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        scale = math.sqrt(self.embed_tokens.embedding_dim)
        places = self.positions.index_select(0, positions)
        return self.dropout(torch.add(places, self.embed_tokens(tokens), alpha=scale))


class TransformerEncoder(_TransformerStack):
    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        self.layers = nn.ModuleList(
            TransformerEncoderLayer(settings) for _ in range(settings.encoder_layers)
        )

    def forward(self, source: Packed, layout: AttentionLayout) -> Tensor:
        """(tokens, width)."""
        x = self.embed(source.tokens, source.positions)
        mask = source.mask(source, x.dtype)
        for layer in cast(Iterable[TransformerEncoderLayer], self.layers):
            x = layer(x, partial(_attend_to_self, layer.self_attn, layout, mask))
        return self.layer_norm(x)


class TransformerDecoder(_TransformerStack):
    def __init__(self, settings: ModelSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        self.layers = nn.ModuleList(
            TransformerDecoderLayer(settings) for _ in range(settings.decoder_layers)
        )
        self.output_projection = nn.Linear(settings.width, vocabulary_size, bias=False)
        nn.init.normal_(self.output_projection.weight, std=settings.width**-0.5)

    def forward(
        self,
        prev_output_tokens: Packed,
        source: Packed,
        source_layout: AttentionLayout,
        encoded: Tensor,
    ) -> Tensor:
        x = self.embed(prev_output_tokens.tokens, prev_output_tokens.positions)
        layout = AttentionLayout(prev_output_tokens, self.heads)
        own_mask = prev_output_tokens.mask(prev_output_tokens, x.dtype, causal=True)
        source_mask = prev_output_tokens.mask(source, x.dtype)
        for layer, keys, values in self.layers_with_source(encoded, source_layout):
            x = layer(
                x,
                partial(_attend_to_self, layer.self_attn, layout, own_mask),
                partial(_attend_to_source, layer.encoder_attn, layout, keys, values, source_mask),
            )
        return self.layer_norm(x)

    def layers_with_source(
        self, encoded: Tensor, layout: AttentionLayout
    ) -> Iterator[tuple["TransformerDecoderLayer", Tensor, Tensor]]:
        """Each layer, with its keys and values for the source."""
        if torch.is_autocast_enabled(device := encoded.device.type):  # Else each layer casts it.
            encoded = encoded.to(torch.get_autocast_dtype(device))
        for layer in cast(Iterable[TransformerDecoderLayer], self.layers):
            projected = fastest_linear(encoded, *layer.encoder_attn.key_value())
            keys, values = layout.spread(projected, parts=2)
            yield layer, keys, values


def _attend_to_self(
    attention: Attention, layout: AttentionLayout, mask: Tensor, x: Tensor
) -> Tensor:
    projected = fastest_linear(x, *attention.query_key_value())
    return layout.collect(attention(*layout.spread(projected, parts=3), mask))


def _attend_to_source(
    attention: Attention,
    layout: AttentionLayout,
    keys: Tensor,
    values: Tensor,
    mask: Tensor,
    x: Tensor,
) -> Tensor:
    (queries,) = layout.spread(attention.q_proj(x), parts=1)
    return layout.collect(attention(queries, keys, values, mask))


class _Layer(nn.Module):
    """Self-attention, the feed-forward block, and the residual connection around each."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.is_pre_norm = settings.norm == "pre"
        self.activation = functional.relu_ if settings.activation == "relu" else functional.gelu
        self.dropout = Dropout(settings.dropout)
        self.activation_dropout = Dropout(settings.activation_dropout)
        self.self_attn = Attention(settings.width, settings.heads, settings.attention_dropout)
        self.self_attn_layer_norm = nn.LayerNorm(settings.width)
        self.fc1 = Linear(settings.width, settings.ffn_width)
        self.fc2 = Linear(settings.ffn_width, settings.width)
        self.final_layer_norm = nn.LayerNorm(settings.width)

    def residual(
        self, x: Tensor, norm: nn.Module, block: Callable[[Tensor], Tensor], output: nn.Linear
    ) -> Tensor:
        if self.is_pre_norm:
            return self.dropout.add(x, output(block(norm(x))))
        return norm(self.dropout.add(x, output(block(x))))

    def ffn_hidden(self, x: Tensor) -> Tensor:
        return self.activation_dropout(self.activation(self.fc1(x)))


class TransformerEncoderLayer(_Layer):
    def forward(self, x: Tensor, to_self: Attend) -> Tensor:
        x = self.residual(x, self.self_attn_layer_norm, to_self, self.self_attn.out_proj)
        return self.residual(x, self.final_layer_norm, self.ffn_hidden, self.fc2)


class TransformerDecoderLayer(_Layer):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.encoder_attn = Attention(settings.width, settings.heads, settings.attention_dropout)
        self.encoder_attn_layer_norm = nn.LayerNorm(settings.width)

    def forward(self, x: Tensor, to_self: Attend, to_source: Attend) -> Tensor:
        x = self.residual(x, self.self_attn_layer_norm, to_self, self.self_attn.out_proj)
        x = self.residual(x, self.encoder_attn_layer_norm, to_source, self.encoder_attn.out_proj)
        return self.residual(x, self.final_layer_norm, self.ffn_hidden, self.fc2)


class _TransformerState(DecoderState):
    def __init__(
        self, decoder: TransformerDecoder, source: Packed, layout: AttentionLayout, encoded: Tensor
    ) -> None:
        mask = source.mask(source, encoded.dtype)[:, :, :1]
        self._decoder, self._position = decoder, 0
        self._backpointers, self._groups = Backpointers(decoder.heads), RowGroups(len(mask))
        self._layers = [
            (
                layer,
                TargetCache(layer.self_attn, self._backpointers),
                SourceCache(layer.encoder_attn, self._groups, keys, values, mask),
            )
            for layer, keys, values in decoder.layers_with_source(encoded, layout)
        ]

    def step(self, tokens: Tensor) -> Tensor:
        x = self._decoder.embed(tokens, torch.full_like(tokens, self._position))
        self._backpointers.add_step(len(tokens), tokens.device)
        for layer, target, source in self._layers:
            x = layer(x, target.attend, source.attend)
        self._position += 1
        return self._decoder.layer_norm(x)

    def reorder(self, rows: Tensor, sentences: Indices | None = None) -> None:
        self._backpointers.reorder(rows)
        kept = None if sentences is None else self._groups.update(sentences, rows.device)
        if kept is not None:
            for _, _, source in self._layers:
                source.reorder(kept)
