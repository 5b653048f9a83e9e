"""What a diagnosis decodes and measures."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, NonNegativeFloat

from mlsctl.settings import Settings

TEMPERATURES = tuple(tenths / 10 for tenths in range(11))
BEAMS = tuple(range(1, 11))
MATCHED_BEAM = 5
DEFAULT_LENGTH_PENALTY = 1.0
MBR_EPSILON = 0.02


class Point(NamedTuple):
    """One way of decoding. Greedy decoding is both temperature 0 and a beam of 1."""

    temperature: float | None
    beam: int | None
    length_penalty: float | None = None
    unsmooth: float | None = None
    epsilon: float | None = None
    mbr: int | None = None

    @classmethod
    def sampling(cls, temperature: float) -> "Point":
        return cls(temperature, None) if temperature else GREEDY

    @classmethod
    def search(cls, beam: int, length_penalty: float) -> "Point":
        return cls(None, beam, length_penalty) if beam > 1 else GREEDY

    @classmethod
    def improved_sampling(cls, *, unsmooth: float = 0, epsilon: float = 0, mbr: int = 1) -> "Point":
        """At temperature 1. A value that changes nothing gives the plainer point."""
        return cls(1.0, None, None, unsmooth or None, epsilon or None, mbr if mbr > 1 else None)

    @property
    def is_plain(self) -> bool:
        """Whether it is one of the paper's: sampling at a temperature, or beam search."""
        return not (self.unsmooth or self.epsilon or self.mbr)

    @property
    def changes(self) -> dict[str, float]:
        """The decoding settings that make it."""
        given = {"beam": 1} if self == GREEDY else self._asdict()
        return {key: value for key, value in given.items() if value is not None}

    @property
    def label(self) -> str:
        if self.unsmooth:
            return f"unsmooth {self.unsmooth:g}"
        if self.mbr:
            return f"MBR {self.mbr}" + (f", ε={self.epsilon:g}" if self.epsilon else "")
        if self.epsilon:
            return f"ε={self.epsilon:g}"
        if self.temperature is not None:
            return f"T={self.temperature:g}" if self.temperature else "greedy"
        if self.length_penalty == DEFAULT_LENGTH_PENALTY:
            return f"beam {self.beam}"
        return f"beam {self.beam}, penalty {self.length_penalty:g}"

    @property
    def position(self) -> tuple[float, ...]:
        """Sorts from the hottest sampling, through greedy decoding, to the widest beam.

        Un-smoothing, epsilon sampling and MBR follow, in that order.
        """
        if not self.is_plain:
            return 2, bool(self.mbr), self.epsilon or 0, self.mbr or 0, self.unsmooth or 0
        if self.temperature is not None:
            return 0, -self.temperature
        return 1, -(self.length_penalty or 0), self.beam or 0


GREEDY = Point(0.0, 1)
SAMPLED = Point.sampling(1.0)


def _items(written: Any) -> Any:
    """A list may be written with commas, and one value stands for a list of it."""
    return written if isinstance(written, list | tuple) else str(written).split(",")


class DiagnosisSettings(Settings):
    temperatures: Annotated[tuple[NonNegativeFloat, ...], BeforeValidator(_items)] = ()
    """Sample at these. With neither these nor `beams`: 0 to 1 by 0.1, and beams 1 to 10."""
    beams: Annotated[tuple[Annotated[int, Field(ge=1, le=1000)], ...], BeforeValidator(_items)] = ()
    """Search with these widths."""
    unsmooth: Annotated[
        tuple[Annotated[float, Field(ge=0, le=1e6)], ...], BeforeValidator(_items)
    ] = ()
    """Also sample at temperature 1 with this many times the run's smoothing taken out."""
    epsilon: Annotated[
        tuple[Annotated[float, Field(ge=0, le=1)], ...], BeforeValidator(_items)
    ] = ()
    """Also sample at temperature 1 among tokens with at least these probabilities."""
    mbr: Annotated[tuple[Annotated[int, Field(ge=1, le=1000)], ...], BeforeValidator(_items)] = ()
    """Also decode by MBR over this many samples, at each `epsilon` or else at 0.02."""
    length_penalty: Annotated[float, Field(ge=-10, le=10)] = DEFAULT_LENGTH_PENALTY
    """The exponent of length normalisation in every search. 0 turns it off."""
    split: str | None = None
    """What to measure on. By default the sweep takes `valid`, and the matched comparison `test`."""
    match: bool = True
    """Also compare sampling with beam search at matched BLEU."""
    bert: str | None = None
    """The BERT discriminator's model. The empty string picks one for the language."""
    pronouns: Path | None = None
    """A file of more pronouns. A run keeps using them until it is given another file."""

    @property
    def sweep_split(self) -> str:
        return self.split or "valid"

    @property
    def points(self) -> list[Point]:
        is_chosen = self.temperatures or self.beams
        temperatures, beams = (
            (self.temperatures, self.beams) if is_chosen else (TEMPERATURES, BEAMS)
        )
        points = {
            *map(Point.sampling, temperatures),
            *(Point.search(beam, self.length_penalty) for beam in beams),
            *(Point.improved_sampling(unsmooth=times) for times in self.unsmooth),
            *(Point.improved_sampling(epsilon=epsilon) for epsilon in self.epsilon),
            *(
                Point.improved_sampling(epsilon=epsilon, mbr=samples)
                for epsilon in self.epsilon or [MBR_EPSILON]
                for samples in self.mbr
            ),
        }
        return sorted(points, key=lambda point: point.position)

    @property
    def matched_search(self) -> Point:
        return Point.search(MATCHED_BEAM, self.length_penalty)
