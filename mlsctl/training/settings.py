"""What decides a run's weights, and what only decides how they are computed.

A run's identity is a hash of the settings that differ from these defaults. So a default here may
never change (a preset may), and a new setting's default must be the behaviour before it.
"""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from mlsctl.decoding.settings import DecodingSettings
from mlsctl.errors import MlsctlError, suggest
from mlsctl.extensions import Function, Identity, is_reference, with_options
from mlsctl.models.settings import MAX_LAYERS, MAX_WIDTH, ModelSettings, Probability
from mlsctl.settings import Settings, load_preset, merge, preset_names

Betas = tuple[float, float, float]

LABELS = {
    ("none", "separate"): "Transformer",
    ("none", "shared"): "VS",
    ("ls", "separate"): "LS",
    ("ls", "shared"): "LS+VS",
    ("wls", "shared"): "WLS",
    ("mls", "shared"): "MLS",
    ("unigram", "separate"): "Unigram-separate",
    ("unigram", "shared"): "Unigram",
}
PRIORS = tuple(dict.fromkeys(smoothing for smoothing, _ in LABELS))
CODE_SETTINGS = ("smoothing", "loss")
"""Those that can name a user's function."""
INIT_FILE = "init.safetensors"
"""In a fine-tuned run's folder: the weights that `init` is the hash of."""
RECOMMENDED_BETAS = (0.5, 0.5, 0.0)

# These bound what is asked for. They are not in the types, since a stored run must always be read.
LIMITS = {
    **dict.fromkeys(("encoder_layers", "decoder_layers"), MAX_LAYERS),
    **dict.fromkeys(("width", "output_width"), MAX_WIDTH),
    "ffn_width": 131_072,
    "max_positions": 65_536,
    **dict.fromkeys(("heads", "devices", "threads"), 1024),
    **dict.fromkeys(("batch_tokens", "micro_batch_tokens"), 10**7),
    **dict.fromkeys(("warmup", "accumulate", "average", "keep_checkpoints", "snapshots"), 10**6),
    **dict.fromkeys(("epochs", "max_updates", "patience", "snapshot_epochs"), 10**9),
}


def parse_betas(written: Any) -> Betas:
    """Three weights as shares of 1, from `1/2,1/2,0`, `1:1:0`, `0.5, 0.5, 0` or a list."""
    parts = written if isinstance(written, list | tuple) else re.split("[,:]", str(written))
    try:
        target, common, source = weights = [_ratio(str(part)) for part in parts]
    except (ValueError, ZeroDivisionError):
        raise ValueError("give three weights (target, common, source), such as 1/2,1/2,0") from None
    total = sum(weights)
    if min(weights) < 0 or not 0 < total < math.inf:
        raise ValueError("no weight may be negative, and one must be above zero")
    if math.isclose(total, 1):  # Shares that were rounded once must read back unchanged.
        total = 1
    return round(target / total, 12), round(common / total, 12), round(source / total, 12)


def format_betas(betas: Betas) -> str:
    """Simple fractions where they are exact, as in the paper. `parse_betas` reads it back."""
    fractions = [Fraction(beta).limit_denominator(12) for beta in betas]
    exact = all(math.isclose(*pair) for pair in zip(fractions, betas, strict=True))
    return ",".join(map(str, fractions) if exact else (f"{beta:.12g}" for beta in betas))


def _ratio(text: str) -> float:
    numerator, slash, denominator = text.partition("/")
    return float(numerator) / float(denominator if slash else 1) + 0.0  # Adding 0 turns -0 into 0.


def variant_label(smoothing: str, vocab: str, loss: str | None = None) -> str:
    """A user's function is named with the start of its hash, so an edit has another label."""
    if prior := Identity.parse(smoothing):
        label = prior.label + "-separate" * (vocab == "separate")
    else:
        label = LABELS[smoothing, vocab]
    return f"{label} with {own.label}" if (own := Identity.parse(loss)) else label


def _known_prior(name: str) -> str:
    if name not in PRIORS and not Identity.parse(name):
        raise ValueError(f"it should be {', '.join(PRIORS)} or, to train, FILE.py:NAME")
    return name


def _known_loss(name: str) -> str:
    if not Identity.parse(name):
        raise ValueError("it should name a function, as FILE.py:NAME")
    return name


class Variant(Settings):
    smoothing: Annotated[str, AfterValidator(_known_prior)] = "ls"
    """The smoothing prior: `none`, `ls` (uniform), `wls` (weighted by `betas`), `mls` (no
    source-only tokens), `unigram` (target frequencies), or your own FILE.py:NAME."""
    alpha: Probability = 0.1
    """The label-smoothing weight. Without smoothing it is 0."""
    betas: Annotated[Betas, BeforeValidator(parse_betas)] | None = None
    """WLS's weights for target, common and source tokens. By default 1/2,1/2,0."""
    vocab: Literal["shared", "separate"] = "shared"
    """One joint dictionary, or one for each language."""
    loss: Annotated[str, AfterValidator(_known_loss)] | None = None
    """Your own training loss, as FILE.py:NAME. `options.KEY` is a keyword argument of it, or of
    your prior."""

    @model_validator(mode="before")
    @classmethod
    def _one_spelling_for_each_variant(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("smoothing") == "none":
            return {**values, "alpha": 0.0}
        if values.get("smoothing") == "wls" and values.get("betas") is None:
            return {**values, "betas": RECOMMENDED_BETAS}
        return values

    @model_validator(mode="after")
    def _is_a_variant(self) -> Self:
        if self.smoothing in PRIORS and (self.smoothing, self.vocab) not in LABELS:
            raise ValueError(
                f"{self.smoothing.upper()} moves probability away from source-only tokens, and a "
                "separate target vocabulary has none. Use --vocab shared, or --smoothing ls"
            )
        if self.betas and self.smoothing != "wls":
            raise ValueError("'betas' are the weights of WLS. Add --smoothing wls, or drop them")
        return self

    def check_decoding(self, decoding: DecodingSettings, name: str = "This run") -> None:
        if decoding.unsmooth and not self.alpha:
            raise MlsctlError(
                f"{name} has no label smoothing, so `unsmooth` has nothing to take out.",
                "Leave it out for this run.",
            )

    @property
    def label(self) -> str:
        """The name of its row in a table."""
        return variant_label(self.smoothing, self.vocab, self.loss)

    @property
    def functions(self) -> dict[str, Identity]:
        """The user's own, by the setting that names each."""
        return {key: own for key in CODE_SETTINGS if (own := Identity.parse(getattr(self, key)))}


def check_limits(settings: Iterable[tuple[str, Any]]) -> None:
    for key, value in settings:
        if key in LIMITS and value is not None and value > LIMITS[key]:
            raise MlsctlError(
                f"The setting '{key}' cannot be {value}: the limit is {LIMITS[key]:,}.", "Lower it."
            )


class OptimizerSettings(Settings):
    optimizer: Literal["adam", "nag"] = "adam"
    """Adam with decoupled weight decay, or Nesterov's accelerated gradient."""
    lr: PositiveFloat = 7e-4
    """The peak learning rate."""
    schedule: Literal["inverse_sqrt", "fixed"] = "inverse_sqrt"
    """Linear warm-up with inverse square root decay, or a constant rate."""
    warmup: PositiveInt = 1000
    """Updates of warm-up."""
    warmup_init_lr: NonNegativeFloat = 1e-7
    """The learning rate of the first update."""
    adam_beta1: Probability = 0.9
    """Adam's first-moment decay."""
    adam_beta2: Probability = 0.98
    """Adam's second-moment decay."""
    adam_eps: PositiveFloat = 1e-8
    """Adam's epsilon, added before bias correction."""
    momentum: Annotated[float, Field(gt=0, lt=1)] = 0.99
    """NAG's momentum."""
    weight_decay: NonNegativeFloat = 1e-4
    """Decoupled weight decay, as in AdamW."""
    clip_norm: NonNegativeFloat = 0.0
    """Gradient clipping threshold. 0 turns it off."""


class LoopSettings(Settings):
    engine: Literal["native", "fairseq"] = "native"
    """The training engine."""
    init: Annotated[str, Field(pattern="^[0-9a-f]{64}$")] | None = None
    """Fine-tune from this run's final weights. Their hash is recorded."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 1
    """Random seed for initialisation, batch order and dropout."""
    batch_tokens: Annotated[int, Field(ge=8)] = 2048
    """Maximum tokens per batch, padding included."""
    accumulate: PositiveInt = 8
    """Batches per update (gradient accumulation), over all devices together."""
    epochs: PositiveInt = 50
    """Training epochs. Unless given, at least enough for `max_updates` or twice the warm-up."""
    max_updates: PositiveInt | None = None
    """Stop after this many updates, even within an epoch."""
    valid_metric: Literal["loss", "bleu"] = "loss"
    """The metric for `patience` and `select`. BLEU decodes the validation set after each epoch."""
    patience: PositiveInt | None = None
    """Early stopping: epochs without a better validation result."""
    select: Literal["last", "best"] = "last"
    """Whether to average the last epochs or the best ones."""
    average: PositiveInt = 3
    """Checkpoints averaged into the final model."""


class TrainingSettings(LoopSettings, OptimizerSettings, ModelSettings, Variant):
    """Everything that, with the data, makes a run what it is."""

    @model_validator(mode="after")
    def _tying_fits_vocabulary(self) -> Self:
        if self.tie == "all" and self.vocab == "separate":
            raise ValueError("tie=all needs one vocabulary. Use --vocab shared, or tie=decoder")
        return self

    @model_validator(mode="after")
    def _engine_runs_the_loss(self) -> Self:
        if self.loss and self.engine != "native":
            raise ValueError("fairseq cannot run your own loss. Use --engine native")
        return self

    @property
    def longest_sentence(self) -> int:
        """Training leaves out pairs with a side of more subwords than this."""
        return min(self.max_positions, self.batch_tokens)


class Runtime(Settings):
    """How a run is carried out. None of this is part of its identity."""

    device: str = "auto"
    """cpu, cuda, cuda:N or mps. `auto` takes the best one present."""
    devices: PositiveInt = 1
    """GPUs, or CPU processes, that share each update."""
    threads: PositiveInt | None = None
    """CPU threads for each process. By default, all cores."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 on a GPU that supports it, otherwise fp32. A resumed run keeps its own."""
    micro_batch_tokens: PositiveInt | None = None
    """Split or merge an update's batches into micro-batches of at most this size. By default CUDA
    merges them all and a CPU none; fconv never merges. It is lowered when memory runs out."""
    deterministic: bool = False
    """Use only deterministic CUDA kernels, which are slower. A CPU is always deterministic."""
    save_minutes: PositiveFloat = 10.0
    """Save the training state this often, as well as after each epoch."""
    keep_checkpoints: NonNegativeInt = 0
    """Keep this many last epochs, beside the best one and those that will be averaged."""
    snapshots: NonNegativeInt = 0
    """Extra checkpoints per epoch, during the first `snapshot_epochs`."""
    snapshot_epochs: PositiveInt = 3
    """Epochs that have snapshots."""
    tensorboard: bool = False
    """Also write the metrics for TensorBoard, into the run's `tensorboard` folder."""


GROUPS = (TrainingSettings, Runtime, DecodingSettings)
Group = TypeVar("Group", bound=Settings)


@dataclass(frozen=True)
class Configuration:
    """All of a run's settings, in their three groups."""

    settings: TrainingSettings
    runtime: Runtime
    decoding: DecodingSettings
    given: frozenset[str] = frozenset()
    """The settings that have a value from the user, and not only from a shipped file."""
    code: Mapping[str, Function] = field(default_factory=dict)
    """The user's functions, by the setting that names each."""


def resolve_code(values: Mapping[str, Any]) -> tuple[dict[str, Function], dict[str, Any]]:
    """The functions that `values` name, and what replaces those values: their identities."""
    found = {}
    for key in CODE_SETTINGS:
        if isinstance(value := values.get(key), Function):
            found[key] = value
        elif is_reference(value):
            found[key] = Function.find(str(value))
    code = with_options(found, values.get("options") or {})
    return code, {key: str(function.identity) for key, function in code.items()}


def configure(
    preset: str | None, *layers: Mapping[str, Any], shipped: Mapping[str, Any] | None = None
) -> Configuration:
    """Users see one flat list of keys; each goes to the group that declares it.

    `shipped` is a shipped recipe's adjustment of the preset, which comes before `layers`.
    Without a preset, it holds all the defaults.
    """
    stack = [{} if preset is None else load_preset(preset), shipped or {}, *layers]
    values = merge(*stack)
    given = merge(*layers) if preset in (None, *preset_names()) else values
    known = {"options", *(key for group in GROUPS for key in group.model_fields)}
    if unknown := sorted(values.keys() - known):
        raise MlsctlError(f"Unknown setting '{unknown[0]}'.", suggest(unknown[0], known))
    code, identities = resolve_code(values)
    stack.append(identities)

    def parse(group: type[Group]) -> Group:
        own = [{key: each[key] for key in group.model_fields if key in each} for each in stack]
        parsed = group.parse_layers(own)
        check_limits(parsed)
        return parsed

    return Configuration(
        parse(TrainingSettings),
        parse(Runtime),
        parse(DecodingSettings),
        given=frozenset(key for key, value in given.items() if value is not None),
        code=code,
    )
