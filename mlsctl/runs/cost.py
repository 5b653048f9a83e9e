"""Roughly what time, memory and disk a run will need, before it starts."""

import logging
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from rich.filesize import decimal

from mlsctl.data.dataset import Dataset
from mlsctl.data.layout import Vocab
from mlsctl.errors import MlsctlError
from mlsctl.files import nearest_existing
from mlsctl.models.devices import choose_device, has_bf16, settle_precision
from mlsctl.models.fconv import FIRST_POSITION
from mlsctl.models.settings import ModelSettings, parse_convolutions
from mlsctl.processes import total_memory
from mlsctl.training.checkpoints import Checkpoints
from mlsctl.training.distributed import torchrun_world_size
from mlsctl.training.settings import Runtime, TrainingSettings

log = logging.getLogger(__name__)

# The share of a device's matrix-product rate that training reaches. The GPU's is a guess.
_CPU_EFFICIENCY = 0.6
_GPU_EFFICIENCY = 0.1
_USUAL_BATCH_FILL = 0.85
_LEAST_BYTES_OF_A_PROCESS = 250_000_000


@dataclass(frozen=True)
class Cost:
    parameters: int
    seconds: float
    disk_bytes: int


@dataclass(frozen=True)
class CorpusSize:
    source_vocabulary: int
    target_vocabulary: int
    target_tokens: int

    @classmethod
    def of(cls, dataset: Dataset, vocab: Vocab) -> "CorpusSize":
        source, target = dataset.dictionaries(vocab)
        return cls(len(source), len(target), len(dataset.binarized("train", vocab)[1].tokens))


@dataclass(frozen=True)
class ModelSize:
    """Counted, not built: a model may not fit, and one on the meta device imports torch._dynamo."""

    multiplied: int
    looked_up: int
    """Parameters of the embeddings, unless the output layer shares them."""
    buffers: int

    @property
    def parameters(self) -> int:
        return self.multiplied + self.looked_up

    @staticmethod
    def of(settings: ModelSettings, size: CorpusSize) -> "ModelSize":
        return {"transformer": _transformer_size, "fconv": _fconv_size}[settings.arch](
            settings, size
        )


def estimate_run(settings: TrainingSettings, runtime: Runtime, dataset: Dataset) -> Cost:
    """For a run on this machine. One that cannot fit in its memory is refused."""
    size = CorpusSize.of(dataset, settings.vocab)
    _check_memory(settings, runtime, size)
    return estimate_for_size(settings, runtime, size)


def estimate_for_size(settings: TrainingSettings, runtime: Runtime, size: CorpusSize) -> Cost:
    """Time is for training alone, with the whole of one device."""
    model = ModelSize.of(settings, size)
    # A multiplication and an addition for each weight: once forward, and twice backward.
    operations = 6 * model.multiplied * _target_tokens(settings, size)
    device = choose_device(runtime.device)
    efficiency = _CPU_EFFICIENCY if device.type == "cpu" else _GPU_EFFICIENCY
    in_bf16 = settle_precision(runtime.precision, device) == "bf16" and has_bf16(device)
    seconds = operations / (efficiency * _operations_per_second(device, in_bf16))
    return Cost(model.parameters, seconds, disk_for_size(settings, runtime, size))


def disk_for_size(settings: TrainingSettings, runtime: Runtime, size: CorpusSize) -> int:
    """Bytes at the run's peak. Unlike its time, this is known without its device."""
    return 4 * ModelSize.of(settings, size).parameters * _copies_of_weights(settings, runtime)


def still_needed(disk_bytes: int, run_folder: Path) -> int:
    """Of a run's peak, what its checkpoints do not take up already."""
    taken = 0
    for path in Checkpoints(run_folder).folder.glob("*"):
        with suppress(OSError):  # Another process may be training it.
            taken += path.stat().st_size
    return max(disk_bytes - taken, 0)


def warn_of_little_room(what: str, needed: int, folder: Path) -> None:
    if (free := shutil.disk_usage(nearest_existing(folder)).free) < needed:
        log.warning(
            "%s needs up to %s of disk, and %s is free. If the disk fills up, make room and "
            "run the same command again.",
            what,
            decimal(needed),
            decimal(free),
        )


def _check_memory(settings: TrainingSettings, runtime: Runtime, size: CorpusSize) -> None:
    """Only what must be held at once counts: an update that does not fit is cut smaller."""
    model, device = ModelSize.of(settings, size), choose_device(runtime.device)
    parameters, tables = model.parameters, 4 * model.buffers
    # In float32: the weights, their gradients, and Adam's two moments or NAG's one.
    training = 4 * parameters * (4 if settings.optimizer == "adam" else 3) + tables
    on_host = 4 * parameters + tables if device.type == "cuda" else training
    # torchrun's processes may be on other machines.
    processes = 1 if torchrun_world_size() else runtime.devices
    needs = {"this machine": (processes * (_LEAST_BYTES_OF_A_PROCESS + on_host), total_memory())}
    if device.type == "cuda":
        needs[str(device)] = training, torch.cuda.get_device_properties(device).total_memory
    for place, (needed, present) in needs.items():
        if needed > present:
            several = f" in {processes} processes" if processes > 1 else ""
            raise MlsctlError(
                f"Training {parameters:,} parameters{several} needs at least {decimal(needed)} of "
                f"memory, and {place} has {decimal(present)}.",
                f"Lower {'--devices, ' if several else ''}the model's widths, layers or "
                "`max_positions`, or use a larger machine.",
            )


def _transformer_size(settings: ModelSettings, size: CorpusSize) -> ModelSize:
    width, ffn_width = settings.width, settings.ffn_width
    attention = 4 * (width + 1) * width + 2 * width  # Each block has a layer norm.
    feed_forward = (width + 1) * ffn_width + (ffn_width + 1) * width + 2 * width
    layers = settings.encoder_layers * (attention + feed_forward)
    layers += settings.decoder_layers * (2 * attention + feed_forward)
    final_norms = 4 * width * (settings.norm == "pre")
    rows = size.source_vocabulary * (settings.tie != "all")
    rows += size.target_vocabulary * (settings.tie == "none")
    return ModelSize(
        multiplied=layers + final_norms + size.target_vocabulary * width,
        looked_up=rows * width,
        buffers=2 * settings.max_positions * width,
    )


def _fconv_size(settings: ModelSettings, size: CorpusSize) -> ModelSize:
    width, is_tied = settings.width, settings.tie == "decoder"

    def linear(inputs: int, outputs: int) -> int:
        return (inputs + 2) * outputs  # With a bias and, for weight normalisation, a length.

    def stack(layers: Sequence[tuple[int, int]], output_width: int) -> int:
        inputs = layers[0][0]
        total = linear(width, inputs)
        for outputs, kernel in layers:
            total += linear(kernel * inputs, 2 * outputs)
            total += linear(inputs, outputs) if inputs != outputs else 0
            inputs = outputs
        return total + linear(inputs, output_width)

    encoder = stack(parse_convolutions(settings.encoder_convolutions), width)
    layers = parse_convolutions(settings.decoder_convolutions)
    attention = sum(linear(channels, width) + linear(width, channels) for channels, _ in layers)
    output = (settings.output_width + (1 if is_tied else 2)) * size.target_vocabulary
    rows = size.source_vocabulary + size.target_vocabulary * (not is_tied)
    return ModelSize(
        multiplied=encoder + stack(layers, settings.output_width) + attention + output,
        looked_up=(rows + 2 * (FIRST_POSITION + settings.max_positions)) * width,
        buffers=0,
    )


def _target_tokens(settings: TrainingSettings, size: CorpusSize) -> float:
    tokens = size.target_tokens * settings.epochs
    per_update = settings.batch_tokens * settings.accumulate * _USUAL_BATCH_FILL
    return min(tokens, settings.max_updates * per_update) if settings.max_updates else tokens


def _copies_of_weights(settings: TrainingSettings, runtime: Runtime) -> int:
    """At the peak: three states of weights and two moments, the kept epochs, the final model."""
    epochs = min(max(settings.average, runtime.keep_checkpoints) + 2, settings.epochs)
    return 3 * 3 + epochs + runtime.snapshots * min(runtime.snapshot_epochs, settings.epochs) + 1


@cache
def _operations_per_second(device: torch.device, in_bf16: bool) -> float:
    size = 768 if device.type == "cpu" else 4096
    dtype = torch.bfloat16 if in_bf16 else torch.float32
    matrix = torch.ones(size, size, device=device, dtype=dtype)
    timings = []
    for _ in range(5):
        started = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        timings.append(time.perf_counter() - started)
    return 2 * size**3 / min(timings)
