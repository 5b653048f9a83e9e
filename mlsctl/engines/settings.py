"""What decides a run's weights, and what only decides how they are computed.

A run's identity is a hash of the settings that differ from these defaults. So a default here may
never change (a preset may), and a new setting's default must be the behaviour before it.
"""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from mlsctl.engines.variants import Variant
from mlsctl.errors import MlsctlError
from mlsctl.models.settings import MAX_LAYERS, MAX_WIDTH, ModelSettings, Probability
from mlsctl.settings import Settings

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
    """The learning rate at the end of the warm-up."""
    schedule: Literal["inverse_sqrt", "fixed"] = "inverse_sqrt"
    """A linear warm-up and then decay, or the same rate throughout."""
    warmup: PositiveInt = 1000
    """Updates of warm-up."""
    warmup_init_lr: NonNegativeFloat = 1e-7
    """The learning rate of the first update."""
    adam_beta1: Probability = 0.9
    """Adam's decay of the gradient's mean."""
    adam_beta2: Probability = 0.98
    """Adam's decay of the gradient's square."""
    adam_eps: PositiveFloat = 1e-8
    """Added to Adam's denominator, before bias correction."""
    momentum: Annotated[float, Field(gt=0, lt=1)] = 0.99
    """NAG's momentum."""
    weight_decay: NonNegativeFloat = 1e-4
    """Each update first shrinks every weight by lr x this."""
    clip_norm: NonNegativeFloat = 0.0
    """The largest gradient norm. 0 is no clipping."""


class LoopSettings(Settings):
    engine: Literal["native", "fairseq"] = "native"
    """What trains the model."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 1
    """Fixes the initial weights, the batches and dropout."""
    batch_tokens: Annotated[int, Field(ge=8)] = 2048
    """The most tokens in a batch: sentences x the longest side among them."""
    accumulate: PositiveInt = 8
    """Batches in an update, over all devices together."""
    epochs: PositiveInt = 50
    """Passes over the training set. A shipped preset's are raised to last twice the warm-up."""
    max_updates: PositiveInt | None = None
    """Stop after this many updates, even within an epoch."""
    valid_metric: Literal["loss", "bleu"] = "loss"
    """What `patience` and `select` go by. BLEU decodes the validation set after each epoch."""
    patience: PositiveInt | None = None
    """Stop after this many epochs without a better validation result."""
    select: Literal["last", "best"] = "last"
    """Which epochs make the final model."""
    average: PositiveInt = 3
    """How many epochs' weights are averaged into the final model."""


class TrainingSettings(LoopSettings, OptimizerSettings, ModelSettings, Variant):
    """Everything that, with the data, makes a run what it is."""

    @model_validator(mode="after")
    def _tying_fits_vocabulary(self) -> Self:
        if self.tie == "all" and self.vocab == "separate":
            raise ValueError("tie=all needs one vocabulary. Use --vocab shared, or tie=decoder")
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
    """`auto` is bf16 on a CUDA card that has it, and fp32 elsewhere."""
    micro_batch_tokens: PositiveInt | None = None
    """Cut or merge an update's batches into pieces of up to this size. By default a CUDA card
    merges them all and a CPU none. Running out of memory lowers it."""
    deterministic: bool = False
    """Use only CUDA kernels whose results repeat bit for bit. It is slower. A CPU's always do."""
    save_minutes: PositiveFloat = 10.0
    """Save the training state this often, as well as after each epoch."""
    keep_checkpoints: NonNegativeInt = 0
    """Keep this many last epochs, beside the best one and those that will be averaged."""
    snapshots: NonNegativeInt = 0
    """Keep the weights this many times an epoch, during the first `snapshot_epochs`."""
    snapshot_epochs: PositiveInt = 3
    """See snapshots."""
    tensorboard: bool = False
    """Also write the metrics for TensorBoard, into the run's `tensorboard` folder."""
