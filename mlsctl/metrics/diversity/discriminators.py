"""Whether a classifier can tell a system's sentences from human ones. Chance is 50%."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mlsctl import progress
from mlsctl.data.languages import base_language
from mlsctl.errors import MlsctlError, require_extra
from mlsctl.metrics.diversity.estimates import Estimate, rate
from mlsctl.metrics.diversity.measures import Words
from mlsctl.metrics.resampling import SEED

Classifier = Callable[[Sequence[str], Sequence[bool], Sequence[str]], Sequence[bool]]
"""Learns from texts and whether each is generated, then says the same of other texts."""

# For fine-tuning BERT.
EPOCHS = 3
BATCH = 16
MAX_TOKENS = 128
WARMUP_SHARE = 0.1
# 3e-5 at BERT-base's width of 768. Narrower models need a higher rate to learn as much.
RATE_TIMES_WIDTH = 3e-5 * 768


class TrainTestSplit(NamedTuple):
    """Line numbers in four equal parts. No line, and no repeat of one, is in two of them."""

    train_generated: Sequence[int]
    train_human: Sequence[int]
    test_generated: Sequence[int]
    test_human: Sequence[int]


def split_lines(
    references: Sequence[Words], sources: Sequence[Words] | None = None
) -> TrainTestSplit:
    """A seeded split of the lines, without those that repeat an earlier reference or source."""
    lines = _first_occurrences(references)
    if sources is not None:
        lines &= _first_occurrences(sources)
    shuffled = np.random.default_rng(SEED).permutation(sorted(lines))
    return TrainTestSplit(*shuffled[: len(lines) // 4 * 4].reshape(4, len(lines) // 4).tolist())


def _first_occurrences(sentences: Sequence[Words]) -> set[int]:
    first: dict[tuple[str, ...], int] = {}
    return {first.setdefault(tuple(words), line) for line, words in enumerate(sentences)}


def accuracy(
    outputs: Sequence[Words],
    references: Sequence[Words],
    split: TrainTestSplit,
    classify: Classifier,
) -> Estimate:
    def texts(generated: Sequence[int], human: Sequence[int]) -> list[str]:
        sentences = [outputs[line] for line in generated] + [references[line] for line in human]
        return [" ".join(words) for words in sentences]

    size = len(split.train_generated)
    if not size:
        return rate([])
    labels = [True] * size + [False] * size
    train = texts(split.train_generated, split.train_human)
    guesses = classify(train, labels, texts(split.test_generated, split.test_human))
    # The classes alternate. A block of one class would count the classifier's lean as noise.
    return rate(np.equal(guesses, labels).reshape(2, size).T.ravel())


def tfidf_classifier(
    train: Sequence[str], labels: Sequence[bool], test: Sequence[str]
) -> Sequence[bool]:
    """Logistic regression on TF-IDF features, both with scikit-learn's defaults."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    vectorizer = TfidfVectorizer()
    if not any(map(vectorizer.build_analyzer(), train)):  # No word to learn from: a blind guess.
        return [False] * len(test)
    model = LogisticRegression().fit(vectorizer.fit_transform(train), labels)
    return model.predict(vectorizer.transform(test)).tolist()


def default_model(lang: str) -> str:
    english = base_language(lang) == "en"
    return f"google-bert/bert-base-{'cased' if english else 'multilingual-cased'}"


@dataclass(frozen=True)
class BertClassifier:
    """A `Classifier` that starts afresh from `model`, a name on Hugging Face or a folder."""

    model: str
    device: str | None = None
    """By default a CUDA card if there is one, or else the CPU."""

    def __post_init__(self) -> None:
        require_extra("bert", "The BERT discriminator")

    def __call__(
        self, train: Sequence[str], labels: Sequence[bool], test: Sequence[str]
    ) -> Sequence[bool]:
        import torch

        with torch.random.fork_rng(), torch.enable_grad():
            torch.manual_seed(SEED)
            tokenizer, network = self._load()
            network.to(self.device or ("cuda" if torch.cuda.is_available() else "cpu"))
            _fine_tune(network, tokenizer, train, labels)
        network.eval()
        with torch.inference_mode():
            batches = [test[start : start + BATCH] for start in range(0, len(test), BATCH)]
            logits = torch.cat([_logits(network, tokenizer, batch) for batch in batches])
        return logits.argmax(dim=-1).bool().tolist()

    def _load(self) -> tuple[Any, Any]:
        import transformers

        try:
            with _quiet(transformers.logging):
                network = transformers.AutoModelForSequenceClassification.from_pretrained(
                    self.model, num_labels=2, ignore_mismatched_sizes=True, trust_remote_code=False
                )
                tokenizer = transformers.AutoTokenizer.from_pretrained(
                    self.model, trust_remote_code=False
                )
        except (OSError, ValueError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise MlsctlError(
                f"Cannot load the model '{self.model}': {reason}",
                "Give --bert the name of an encoder on Hugging Face, or a folder that holds one.",
            ) from None
        if tokenizer.pad_token is None:
            raise MlsctlError(f"'{self.model}' has no padding token.", "Use a model like BERT.")
        return tokenizer, network.float()


def _fine_tune(network: Any, tokenizer: Any, texts: Sequence[str], labels: Sequence[bool]) -> None:
    import torch
    from transformers import get_linear_schedule_with_warmup

    updates = EPOCHS * math.ceil(len(texts) / BATCH)
    optimizer = torch.optim.AdamW(
        network.parameters(), RATE_TIMES_WIDTH / network.config.hidden_size, fused=True
    )
    schedule = get_linear_schedule_with_warmup(optimizer, int(WARMUP_SHARE * updates), updates)
    targets = torch.tensor(labels, dtype=torch.long)
    batches = [rows for _ in range(EPOCHS) for rows in torch.randperm(len(texts)).split(BATCH)]
    network.train()
    with progress.task("Fine-tuning the discriminator", updates, "updates") as task:
        for rows in batches:
            logits = _logits(network, tokenizer, [texts[row] for row in rows])
            torch.nn.functional.cross_entropy(logits, targets[rows].to(logits.device)).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            task.advance()


def _logits(network: Any, tokenizer: Any, texts: Sequence[str]) -> Any:
    batch = tokenizer(
        list(texts), padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt"
    )
    return network(**batch.to(network.device)).logits


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """Loading warns at length that the classifier's weights are new, which is the intent."""
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
