"""How a model's predictions become a translation."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from mlsctl.settings import Settings


class DecodingSettings(Settings):
    beam: Annotated[int, Field(ge=1, le=1000)] = 5
    """Width of the beam search."""
    length_penalty: Annotated[float, Field(ge=-10, le=10)] = 1.0
    """Rank finished hypotheses by log-probability / length^this. 0 is no length normalisation."""
    temperature: NonNegativeFloat | None = None
    """Sample at this temperature instead of searching. 0 is greedy."""
    top_k: PositiveInt | None = None
    """Sample among only this many likeliest tokens."""
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    """Sample among the fewest likeliest tokens that hold this much probability."""
    sampling_seed: NonNegativeInt = 1
    """With a line's number, fixes that line's samples."""
    nbest: Annotated[int, Field(ge=1, le=1000)] = 1
    """Translations to keep for each line. The first is the one scored."""
    max_len_a: NonNegativeFloat = 0.0
    """A translation has at most max_len_a x source length + max_len_b subwords."""
    max_len_b: PositiveInt = 200
    """See max_len_a."""

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.temperature is None and (self.top_k or self.top_p):
            raise ValueError("'top_k' and 'top_p' restrict sampling, so they need a 'temperature'")
        if not self.samples and self.nbest > self.width:
            raise ValueError(f"'nbest' ({self.nbest}) cannot exceed the beam width ({self.width})")
        return self

    @property
    def samples(self) -> bool:
        return bool(self.temperature)

    @property
    def width(self) -> int:
        """Hypotheses that are alive at once for each sentence."""
        if self.temperature is None:
            return self.beam
        return self.nbest if self.samples else 1

    @property
    def label(self) -> str:
        """Every choice that can change the output, as one word for folder names and signatures."""
        if self.samples:
            method, relevant = f"sample{self.temperature:g}", ["top_k", "top_p", "sampling_seed"]
        else:
            method, relevant = f"beam{self.width}", ["length_penalty"]
        changed = self.model_dump(
            include={*relevant, "nbest", "max_len_a", "max_len_b"}, exclude_defaults=True
        )
        return "-".join([method, *(f"{key}{value}" for key, value in changed.items())])
