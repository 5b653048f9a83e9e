"""What a row of a table stands for: a variant with its α and betas."""

from typing import NamedTuple

from mlsctl.training.settings import LABELS, RECOMMENDED_BETAS, Betas, Variant, format_betas

DEFAULT_ALPHA: float = Variant.model_fields["alpha"].default


class System(NamedTuple):
    smoothing: str
    vocab: str
    alpha: float = 0.0
    betas: Betas | None = None

    @classmethod
    def of(cls, variant: Variant) -> "System":
        return cls(variant.smoothing, variant.vocab, variant.alpha, variant.betas)

    @property
    def is_smoothed(self) -> bool:
        return self.smoothing != "none"

    @property
    def label(self) -> str:
        label = LABELS[self.smoothing, self.vocab]
        return f"{label} {format_betas(self.betas)}" if self.betas else label

    @property
    def full_label(self) -> str:
        return f"{self.label}, α={self.alpha:g}" if self.is_smoothed else self.label

    def at(self, alpha: float) -> "System":
        """The same variant at another α. One without smoothing serves every α."""
        return self._replace(alpha=alpha) if self.is_smoothed else self


TRANSFORMER = System("none", "separate")
VS = System("none", "shared")
LS = System("ls", "separate")
LS_VS = System("ls", "shared")
MLS = System("mls", "shared")
WLS = System("wls", "shared", betas=RECOMMENDED_BETAS)

BASELINE = LS_VS
MAIN_SYSTEMS = (TRANSFORMER, VS, LS, LS_VS, MLS)
