"""The variants that the paper compares: a way of smoothing, and a vocabulary."""

import math
import re
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from mlsctl.models.settings import Probability
from mlsctl.settings import Settings

Betas = tuple[float, float, float]

LABELS = {
    ("none", "separate"): "Transformer",
    ("none", "shared"): "VS",
    ("ls", "separate"): "LS",
    ("ls", "shared"): "LS+VS",
    ("wls", "shared"): "WLS",
    ("mls", "shared"): "MLS",
}
RECOMMENDED_BETAS = (0.5, 0.5, 0.0)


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


def format_betas(betas: Betas, separator: str = ",") -> str:
    """Simple fractions where they are exact, as in the paper. `parse_betas` reads it back."""
    fractions = [Fraction(beta).limit_denominator(12) for beta in betas]
    exact = all(math.isclose(*pair) for pair in zip(fractions, betas, strict=True))
    return separator.join(map(str, fractions) if exact else (f"{beta:.12g}" for beta in betas))


def _ratio(text: str) -> float:
    numerator, slash, denominator = text.partition("/")
    return float(numerator) / float(denominator if slash else 1) + 0.0  # Adding 0 turns -0 into 0.


class Variant(Settings):
    smoothing: Literal["none", "ls", "wls", "mls"] = "ls"
    """Where the smoothed probability goes: nowhere, everywhere, by betas, or to non-source."""
    alpha: Probability = 0.1
    """The probability that smoothing takes from the gold token. Without smoothing it is 0."""
    betas: Annotated[Betas, BeforeValidator(parse_betas)] | None = None
    """WLS's shares for target, common and source tokens. By default 1/2,1/2,0."""
    vocab: Literal["shared", "separate"] = "shared"
    """One joint dictionary, or one for each language."""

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
        if (self.smoothing, self.vocab) not in LABELS:
            raise ValueError(
                f"{self.smoothing.upper()} moves probability away from source-only tokens, and a "
                "separate target vocabulary has none. Use --vocab shared, or --smoothing ls"
            )
        if self.betas and self.smoothing != "wls":
            raise ValueError("'betas' are the weights of WLS. Add --smoothing wls, or drop them")
        return self

    @property
    def label(self) -> str:
        """The name of its row in the paper."""
        return LABELS[self.smoothing, self.vocab]
