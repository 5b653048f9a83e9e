"""The arguments of the fairseq-train that trains a run."""

import os
from pathlib import Path

import torch

from mlsctl.engines.fairseq.environment import PLUGIN
from mlsctl.engines.fairseq.options import (
    CRITERION,
    as_arguments,
    model_options,
    training_options,
)
from mlsctl.engines.fairseq.plugin import PRIOR_FILE, needs_prior_file
from mlsctl.engines.job import Job
from mlsctl.errors import MlsctlError


def train_arguments(job: Job, data_bin: Path, prior: Path) -> list[str]:
    check_runtime(job)
    settings, runtime = job.settings, job.runtime
    options = {
        "source_lang": job.dataset.src,
        "target_lang": job.dataset.tgt,
        **model_options(settings),
        "user_dir": PLUGIN,
        "criterion": CRITERION,
        "smoothing_prior": prior if needs_prior_file(settings) else None,
        **training_options(settings, runtime.devices),
        "max_tokens_valid": max(settings.batch_tokens, settings.max_positions),
        "skip_invalid_size_inputs_valid_test": True,
        "cpu": runtime.device == "cpu",
        "autocast_bf16": runtime.precision == "bf16",
        "distributed_world_size": runtime.devices,
        "num_workers": 0,
        "log_format": "simple",
    }
    return [str(data_bin), *as_arguments(options)]


def process_arguments(job: Job, rank: int, scratch: Path) -> list[str]:
    """For a process that mlsctl starts, in the run's folder. Its log shows no workspace path."""
    data_bin = job.dataset.bin_folder(job.settings.vocab).resolve()
    relative = Path(os.path.relpath(data_bin, job.folder.resolve()))
    device = torch.device(job.runtime.device)
    options = {"save_dir": scratch, "device_id": (device.index or 0) + rank}
    if job.runtime.devices > 1:
        options |= {
            "distributed_init_method": (scratch / "meeting").as_uri(),
            "distributed_backend": "nccl" if device.type == "cuda" else "gloo",
            "distributed_rank": rank,
            "distributed_no_spawn": True,
            "ddp_backend": "legacy_ddp",
        }
    return train_arguments(job, relative, Path(PRIOR_FILE)) + as_arguments(options)


def check_runtime(job: Job) -> None:
    accumulate, devices = job.settings.accumulate, job.runtime.devices
    if job.runtime.device == "mps":
        raise MlsctlError("fairseq cannot use Apple's GPU.", "Add --device cpu.")
    if accumulate % devices:
        raise MlsctlError(
            f"fairseq gives each device whole batches, and an update here has {accumulate} "
            f"('accumulate') for {devices} devices.",
            "Make 'accumulate' a multiple of --devices, or use the native engine.",
        )
    if job.runtime.deterministic and job.runtime.device != "cpu":
        raise MlsctlError(
            "fairseq cannot keep to repeatable kernels, as 'deterministic' asks.",
            "Use the native engine.",
        )
    if job.runtime.micro_batch_tokens:
        raise MlsctlError(
            "fairseq cannot cut a batch into pieces, as 'micro_batch_tokens' asks.",
            "Lower 'batch_tokens' and raise 'accumulate', or use the native engine.",
        )
