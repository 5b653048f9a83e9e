"""A user's own metric: a function that gives a number for each sentence."""

import inspect
import marshal
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

from mlsctl.errors import MlsctlError, suggest
from mlsctl.extensions import Function, Identity, UserCodeError, is_reference, with_options
from mlsctl.files import fingerprint
from mlsctl.metrics.base import METRICS, Score, SentenceMean, check_metric_name

MetricChoice = str | Callable[..., Any]
"""A metric's key, `FILE.py:NAME`, or the function itself."""

_ARGUMENTS = 3


@dataclass(frozen=True, eq=False)
class OwnMetric:
    name: str
    identity: str
    """Its name, the hash of its code, and its options."""
    code: Function | partial[Any]

    @property
    def is_in_file(self) -> bool:
        """Only then does its identity fix its values. A live function may read any variable."""
        return isinstance(self.code, Function)

    def signature(self, lowercase: bool) -> str:
        return f"case:{'lc' if lowercase else 'mixed'}|function:{self.identity}"

    def score(
        self,
        sources: Sequence[str] | None,
        hypotheses: Sequence[str],
        references: Sequence[str],
        *,
        lowercase: bool,
    ) -> Score:
        function = self._function
        texts = [  # Copies, which the function may change.
            lines and [line.lower() if lowercase else line for line in lines]
            for lines in (sources, hypotheses, references)
        ]
        try:
            with self.code.reporting_errors() if isinstance(self.code, Function) else nullcontext():
                values = _as_list(function(*texts))
        except UserCodeError as error:
            hint = " Its `sources` are None without --src." * (sources is None)
            raise UserCodeError(error.cause + hint, error.remedy) from None
        remedy = "Return a list with one number for each sentence."
        if not isinstance(values, list):
            raise MlsctlError(f"{self.name} returned {values!r:.40}, which is no list.", remedy)
        if len(values) != len(hypotheses):
            cause = (
                f"{self.name} returned {len(values):,} values for {len(hypotheses):,} sentences."
            )
            raise MlsctlError(cause, remedy)
        is_higher = bool(getattr(function.func, "higher_is_better", True))
        metric = SentenceMean(self.name, self.name, is_higher)
        return metric.score(values, self.signature(lowercase))

    @cached_property
    def _function(self) -> partial[Any]:
        return partial(self.code.load()) if isinstance(self.code, Function) else self.code


class ChosenMetrics(NamedTuple):
    names: list[str]
    own: list[OwnMetric]
    """Those of them that are functions."""


def choose_metrics(
    choices: Iterable[MetricChoice],
    options: Mapping[str, Any] | None = None,
    others: Iterable[str] = (),
) -> ChosenMetrics:
    """What `--metric` names, checked without running it. `others` come from files of scores."""
    choices, options, others = list(dict.fromkeys(choices)), options or {}, list(others)
    files = {str(each): Function.find(str(each)) for each in choices if is_reference(each)}
    if files or not any(map(callable, choices)):
        files = with_options(files, options, _ARGUMENTS)
    names, own = [], []
    for choice in choices:
        if callable(choice):
            own.append(_of_function(choice, options))
        elif found := files.get(choice):
            own.append(OwnMetric(found.name, str(found.identity), found))
        elif choice in (known := [*METRICS, *others]):
            names.append(choice)
            continue
        else:
            remedy = f"{suggest(str(choice), known)} Your own is FILE.py:NAME."
            raise MlsctlError(f"There is no metric '{choice}'.", remedy)
        names.append(own[-1].name)
    taken = {key for each in own if isinstance(each.code, partial) for key in each.code.keywords}
    for key in () if files else sorted(options.keys() - taken):
        raise MlsctlError(f"No metric takes the option '{key}'.")
    added = [*others, *(each.name for each in own)]
    for name in added:
        check_metric_name(name)
        if added.count(name) > 1:
            raise MlsctlError(f"Two metrics are called '{name}'.", "Rename one of them.")
    return ChosenMetrics(names, own)


def _of_function(function: Callable[..., Any], options: Mapping[str, Any]) -> OwnMetric:
    plain = inspect.unwrap(function)
    if not inspect.isfunction(plain) or not plain.__name__.isidentifier():
        raise MlsctlError(
            f"{function!r} has no name to call its score by.",
            "Define it with `def`, and give its arguments as options={...}.",
        )
    try:
        code = inspect.getsource(plain)
    except OSError:  # It was typed at a prompt.
        code = marshal.dumps(plain.__code__).hex()
    keywords = list(inspect.signature(function).parameters)[_ARGUMENTS:]
    taken = {key: options[key] for key in keywords if key in options}
    identity = Identity.of(plain.__name__, fingerprint(code), taken)
    return OwnMetric(identity.name, str(identity), partial(function, **taken))


def _as_list(returned: Any) -> Any:
    """A tensor, an array or a generator as a list of plain values. Anything else as it is."""
    if hasattr(returned, "tolist"):
        return returned.tolist()
    if not isinstance(returned, Iterable) or isinstance(returned, str | bytes | Mapping | set):
        return returned
    return [each.tolist() if hasattr(each, "tolist") else each for each in returned]
