"""How a model's predictions become a translation."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from mlsctl.settings import Settings

# The length limit where the user sets none: this many subwords, or this many per source subword.
SHORTEST_LIMIT, LIMIT_PER_SUBWORD = 200, 3


def asks_for_sampling(values: Mapping[str, Any]) -> str | None:
    """The first of these settings that does."""
    return next((k for k in ("temperature", "mbr", "epsilon") if values.get(k) is not None), None)


class DecodingSettings(Settings):
    beam: Annotated[int, Field(ge=1, le=1000)] = 5
    """Beam size."""
    length_penalty: Annotated[float, Field(ge=-10, le=10)] = 1.0
    """Rank finished hypotheses by log-probability / length^this. 0 is no length normalisation."""
    temperature: NonNegativeFloat | None = None
    """Sample at this temperature instead of searching. 0 is greedy."""
    top_k: PositiveInt | None = None
    """Sample from the k most probable tokens."""
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    """Nucleus sampling with this probability mass."""
    sampling_seed: NonNegativeInt = 1
    """Random seed for sampling. With the line number, it determines a line's samples."""
    nbest: Annotated[int, Field(ge=1, le=1000)] = 1
    """Translations to keep for each line. The first is the one scored."""
    max_len_a: NonNegativeFloat | None = None
    """A translation has at most max_len_a x source length + max_len_b subwords. With neither set,
    it has at most 200 or 3 x source length, whichever is more."""
    max_len_b: PositiveInt | None = None
    """See `max_len_a`. If only one is set, `max_len_a` is 0 or `max_len_b` is 200."""
    unsmooth: Annotated[float, Field(ge=0, le=1e6)] | None = None
    """Subtract this multiple of the run's label smoothing from its predictions. 1 undoes it."""
    epsilon: Annotated[float, Field(ge=0, le=1)] | None = None
    """Sample from tokens with at least this probability, by default at temperature 1."""
    mbr: Annotated[int, Field(ge=1, le=1000)] | None = None
    """Minimum Bayes risk decoding by chrF over this many samples, by default at temperature 1."""

    @model_validator(mode="before")
    @classmethod
    def _sampling_is_implied(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("temperature") is None and asks_for_sampling(values):
            return {**values, "temperature": 1.0}
        return values

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.temperature is None and (self.top_k or self.top_p):
            raise ValueError("'top_k' and 'top_p' restrict sampling, so they need a 'temperature'")
        if not self.samples and self.nbest > self.width:
            raise ValueError(f"'nbest' ({self.nbest}) cannot exceed the beam width ({self.width})")
        if self.mbr and self.nbest > self.mbr:
            raise ValueError(f"'nbest' ({self.nbest}) cannot exceed 'mbr' ({self.mbr})")
        return self

    @property
    def samples(self) -> bool:
        return bool(self.temperature)

    @property
    def width(self) -> int:
        """Hypotheses that are alive at once for each sentence."""
        if self.temperature is None:
            return self.beam
        return (self.mbr or self.nbest) if self.samples else 1

    @property
    def label(self) -> str:
        """Every choice that can change the output, as one word for folder names and signatures."""
        values = self.model_dump(exclude_defaults=True) | self._written_limit()
        if self.samples:
            method, unused = f"sample{self.temperature}".removesuffix(".0"), {"beam", "temperature"}
        else:
            method = f"beam{self.width}"
            unused = {"beam", "temperature", "top_k", "top_p", "sampling_seed", "epsilon", "mbr"}
        unused |= {key for key in ("unsmooth", "epsilon") if not values.get(key)}
        changed = (
            f"{key}{0.0 if value == 0 and isinstance(value, float) else value}"  # -0.0 is 0.0.
            for key in type(self).model_fields
            if key not in unused and (value := values.get(key)) is not None
        )
        return "-".join([method, *changed])

    @property
    def limit(self) -> dict[str, Any]:
        """The settings that make its length limit."""
        return {"max_len_a": self.max_len_a, "max_len_b": self.max_len_b}

    def without_limit(self) -> Self:
        """The same decoding under the default length limit."""
        return self.model_copy(update=dict.fromkeys(self.limit))

    def length_limits(self, source_lengths: Sequence[int], max_positions: int) -> list[int]:
        """The most subwords for each translation. A source's length counts EOS.

        Each sentence's own length sets its limit. fairseq uses the longest in the batch.
        """
        import numpy as np

        # In single precision, on which the limits of stored results depend.
        lengths = np.minimum(source_lengths, max_positions).astype(np.float32)
        if self.max_len_a is None and self.max_len_b is None:
            wanted = np.maximum(lengths * LIMIT_PER_SUBWORD, SHORTEST_LIMIT)
        else:
            a, b = self.max_len_a or 0, self.max_len_b or SHORTEST_LIMIT
            wanted = lengths * np.float32(min(a, max_positions)) + np.float32(min(b, max_positions))
        return [min(int(limit), max_positions - 1) for limit in wanted]

    def _written_limit(self) -> dict[str, Any]:
        """One spelling for each limit, whichever of its two terms the user left out."""
        a, b = self.max_len_a, self.max_len_b
        if a:
            return {"max_len_a": a, "max_len_b": None if b == SHORTEST_LIMIT else b}
        return {"max_len_a": None, "max_len_b": b if a is None else b or SHORTEST_LIMIT}
