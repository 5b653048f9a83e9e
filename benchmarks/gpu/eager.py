"""The baseline where fairseq cannot run: the same model from torch's layers, in a plain loop."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from mlsctl.data.dictionary import EOS, PAD
from mlsctl.models.attention import kernels_for_changing_shapes
from mlsctl.models.settings import ModelSettings
from mlsctl.models.transformer import sinusoids
from mlsctl.runs.plan import Plan
from mlsctl.training.batching import BatchedSplit, Indices
from mlsctl.training.optim import learning_rate
from mlsctl.training.priors import smoothing_prior


class PlainTransformer(nn.Module):
    """Post-norm, with dropout only on the embeddings and on each block's output, as in `base`."""

    positions: Tensor

    def __init__(self, settings: ModelSettings, vocabulary: int) -> None:
        super().__init__()
        width = settings.width
        self.source, self.target = (nn.Embedding(vocabulary, width, PAD) for _ in range(2))
        self.output = nn.Linear(width, vocabulary, bias=False)
        for table in (self.source, self.target, self.output):
            nn.init.normal_(table.weight, std=width**-0.5)
        if settings.tie != "none":
            self.output.weight = self.target.weight
        self.register_buffer("positions", sinusoids(settings.max_positions, width))
        self.dropout = nn.Dropout(settings.dropout)
        self.encoder = _layers(nn.TransformerEncoderLayer, settings.encoder_layers, settings)
        self.decoder = _layers(nn.TransformerDecoderLayer, settings.decoder_layers, settings)

    def forward(self, source: Tensor, previous: Tensor) -> Tensor:
        """Logits (sentences, target length, vocabulary)."""
        is_padding = source == PAD
        future = nn.Transformer.generate_square_subsequent_mask(previous.size(1), source.device)
        encoded, x = self._embed(self.source, source), self._embed(self.target, previous)
        for layer in self.encoder:
            encoded = layer(encoded, src_key_padding_mask=is_padding)
        for layer in self.decoder:
            x = layer(x, encoded, future, memory_key_padding_mask=is_padding, tgt_is_causal=True)
        return self.output(x)

    def _embed(self, table: nn.Embedding, tokens: Tensor) -> Tensor:
        scaled = table(tokens) * table.embedding_dim**0.5
        return self.dropout(scaled + self.positions[: tokens.size(1)])


class EagerTrainer:
    """A batch at a time, in the plan's precision, with all of its log-probabilities at once."""

    def __init__(self, plan: Plan) -> None:
        settings = self._settings = plan.settings
        self._device, self._bf16 = (
            torch.device(plan.runtime.device),
            plan.runtime.precision == "bf16",
        )
        self._sides = plan.dataset.binarized("train", settings.vocab)
        self._prior = smoothing_prior(plan.dataset, settings).to(self._device)
        self.model = PlainTransformer(settings, len(self._prior)).to(self._device)
        self._optimizer = torch.optim.AdamW(
            self.model.parameters(),
            betas=(settings.adam_beta1, settings.adam_beta2),
            weight_decay=settings.weight_decay,
        )

    def update(self, corpus: BatchedSplit, batches: Sequence[Indices], updates_done: int) -> float:
        self._optimizer.zero_grad()
        tokens, total = corpus.count_tokens(*batches), torch.zeros((), device=self._device)
        for pairs in batches:
            loss = self._loss(pairs) / tokens
            loss.backward()
            total += loss.detach()
        self._optimizer.param_groups[0]["lr"] = learning_rate(self._settings, updates_done)
        self._optimizer.step()
        return total.item()

    def _loss(self, pairs: Indices) -> Tensor:
        source, target = (
            pad_sequence([torch.tensor(side[line].tolist()) for line in pairs], True, PAD)
            for side in self._sides
        )
        source, target = source.to(self._device), target.to(self._device)
        previous = target.roll(1, dims=1)
        previous[:, 0] = EOS
        precision = torch.autocast(self._device.type, torch.bfloat16, enabled=self._bf16)
        with precision, kernels_for_changing_shapes():
            logits = self.model(source, previous)
        log_probs, alpha = logits.float().log_softmax(-1), self._settings.alpha
        gold = log_probs.gather(-1, target[..., None])[..., 0]
        losses = -(1 - alpha) * gold - alpha * (log_probs @ self._prior)
        return losses.masked_fill(target == PAD, 0).sum()


def _layers(kind: type[nn.Module], count: int, settings: ModelSettings) -> nn.ModuleList:
    sizes = settings.width, settings.heads, settings.ffn_width
    layers = nn.ModuleList(kind(*sizes, dropout=0.0, batch_first=True) for _ in range(count))
    for name, module in layers.named_modules():
        # torch's one setting would also drop attention weights and activations.
        if isinstance(module, nn.Dropout) and name[-1].isdigit():
            module.p = settings.dropout
    return layers
