"""What the plug-in needs from mlsctl: the prior as a file, and a copy of itself to take away."""

from pathlib import Path

from mlsctl.data.dataset import Dataset
from mlsctl.engines.fairseq.environment import LAUNCHER, PLUGIN
from mlsctl.engines.fairseq.options import CRITERION, Options
from mlsctl.engines.prior import smoothing_prior
from mlsctl.engines.variants import Variant
from mlsctl.errors import MlsctlError
from mlsctl.files import write_text

PRIOR_FILE = "prior.txt"


def needs_prior_file(variant: Variant) -> bool:
    """Without one the plug-in's prior is uniform."""
    return variant.smoothing not in ("none", "ls")


def write_prior(path: Path, dataset: Dataset, variant: Variant) -> None:
    """A line for each entry of the target dictionary. Nine digits give a float32 back exactly."""
    _, target = dataset.dictionaries(variant.vocab)
    try:
        prior = smoothing_prior(dataset, variant)
    except ValueError as error:
        raise MlsctlError(f"These betas do not suit the data: {error}.") from None
    entries = zip(target.symbols, prior.tolist(), strict=True)
    write_text(path, "".join(f"{symbol} {probability:.9g}\n" for symbol, probability in entries))


def write_plugin(folder: Path, dataset: Dataset, variant: Variant) -> Options:
    """Put the plug-in and the prior in `folder`, and return the options that use them."""
    write_prior(folder / PRIOR_FILE, dataset, variant)
    for name in ("__init__.py", "criterion.py", LAUNCHER.name):
        write_text(folder / PLUGIN.name / name, (PLUGIN / name).read_text(encoding="utf-8"))
    return {
        "user_dir": folder / PLUGIN.name,
        "criterion": CRITERION,
        "smoothing_prior": folder / PRIOR_FILE,
        "label_smoothing": variant.alpha,
    }
