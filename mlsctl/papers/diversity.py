"""The evidence for each claim of Decoding and Diversity, from the runs that were diagnosed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

from mlsctl.analysis.claims import Finding
from mlsctl.analysis.comparison import Look
from mlsctl.analysis.diversity import Terms, compare_terms, why_uninformative
from mlsctl.metrics.diversity.estimates import estimate_in
from mlsctl.metrics.diversity.measures import MEASURES, NGRAM_DISTANCES
from mlsctl.papers.diagnosed import Diagnosed, DiagnosedRun, diagnosed_in
from mlsctl.papers.published import load_paper
from mlsctl.papers.variants import LS, LS_VS, MLS, TRANSFORMER, VS, System
from mlsctl.reports.claims import PaperClaims
from mlsctl.reports.corpora import data_notes
from mlsctl.reports.diagnosis import describe_best
from mlsctl.reports.selection import Selection
from mlsctl.runs.diagnosis.records import Matched, Panel, mean_points, point_of
from mlsctl.runs.diagnosis.settings import DEFAULT_LENGTH_PENALTY, GREEDY, SAMPLED, Point

PAPER = "decoding-and-diversity"

PanelTerms = Sequence[tuple[float, Panel | None]]
"""One seed's panels, each with its weight in the effect."""


class Contrast(NamedTuple):
    owner: Diagnosed
    split: str
    label: str
    """What is subtracted from what."""
    key: str
    seeds: list[PanelTerms]
    baseline: Sequence[PanelTerms] = ()
    """Subtracted unpaired, where the other variant has other seeds."""
    names_measure: bool = False
    """Whether the claim has several."""


Contrasts = Callable[[Sequence[Diagnosed]], Iterable[Contrast]]

_SMOOTHING = ((LS_VS, VS), (LS, TRANSFORMER))
_DISTANCES = ("unigram_l1", "fivegram_l1")
_DISCRIMINATORS = ("tfidf_accuracy", "bert_accuracy")
_NOTES = (
    "Effects on diversity are in sacreBLEU, percentage points, or L1 x 100. "
    "Where 5-grams are too sparse, the highest n-gram order that can be judged is used.",
    "Sampling is compared with search on models without smoothing, as in the paper; for BLEU, "
    "gender and matched BLEU, smoothed ones are used where there are none. Matches that are not "
    "close in BLEU are left out.",
)
_UNPAIRED = (
    "Some diagnoses are too old to be paired by sentence, so their intervals allow for any "
    "correlation between decodings, and are wide. `mlsctl diagnose RUN` measures them again."
)
_HOW_TO_RUN = "`mlsctl diagnose RUN` measures what these claims need."


def judge(selection: Selection) -> PaperClaims:
    diagnosed = [each for each in diagnosed_in(selection) if each.system.is_in_a_paper]
    findings = {
        name: filter(None, map(_finding, contrasts(diagnosed)))
        for name, contrasts in _CONTRASTS.items()
    }
    notes = [*_best_decodings(diagnosed), *_NOTES]
    notes += data_notes(each.group.corpus for each in diagnosed)
    panels = (panel for each in diagnosed for run in each.runs for panel in run.sweep.points)
    notes += [_UNPAIRED] * any("influences" not in panel for panel in panels)
    return load_paper(PAPER).judge(findings, notes if diagnosed else [_HOW_TO_RUN])


def _best_decodings(diagnosed: Sequence[Diagnosed]) -> Iterator[str]:
    for each in diagnosed:
        look = Look.last(each.group.selection.looks, len(each.runs))
        sweeps = [run.sweep for run in each.runs[: look.seeds]] if look else []
        if look and any(mean_points(sweeps)):
            model = [each.system.full_label, each.group.title_on(sweeps[0].split), each.group.setup]
            seeds = f"mean of {len(sweeps)} seeds" if sweeps[1:] else "one seed"
            yield f"{'; '.join(filter(None, [*model, seeds]))}. {describe_best(*sweeps, look=look)}"


def _finding(contrast: Contrast) -> Finding | None:
    """The highest order that was measured and can be judged replaces the 5-gram distance.

    Unigrams do not, since they are judged anyway.
    """
    keys = NGRAM_DISTANCES[:0:-1] if contrast.key == NGRAM_DISTANCES[-1] else [contrast.key]
    seeds = len(_estimates(contrast.key, [*contrast.seeds, *contrast.baseline]))
    found = [
        _finding_on(key, contrast)
        for key in keys
        if len(_estimates(key, [*contrast.seeds, *contrast.baseline])) >= seeds
    ]
    return min(filter(None, found), key=lambda finding: bool(finding.obstacle), default=None)


def _finding_on(key: str, contrast: Contrast) -> Finding | None:
    owner, split = contrast.owner, contrast.split
    ours, theirs = _estimates(key, contrast.seeds), _estimates(key, contrast.baseline)
    if not ours or (contrast.baseline and not theirs):
        return None
    panels = (panel for terms in (*contrast.seeds, *contrast.baseline) for _, panel in terms)
    at_limit = [panel.get("reached_limit") for panel in panels if panel]
    measure = MEASURES[key].label.removesuffix(" discriminator") if contrast.names_measure else ""
    finding = Finding(
        data=owner.group.title_on(split),
        contrast=", ".join(filter(None, [contrast.label, measure])),
        metric=key,
        setup=owner.group.setup,
        overlap=owner.group.overlap(split),
        reached_limit=None if set(at_limit) == {None} else sum(filter(None, at_limit)),
    )
    human = estimate_in(owner.runs[0].sweep.human, key)
    if obstacle := why_uninformative(key, human, ours + theirs):
        return replace(finding, obstacle=obstacle)
    look = Look.last(owner.group.selection.looks, min(len(ours), len(theirs or ours)))
    if look is None:
        return finding
    found = compare_terms(ours, key, theirs, look)
    return replace(
        finding,
        effect=found.difference,
        interval=found.interval,
        counts_seed_noise=min(found.seeds) > 1,
    )


def _estimates(key: str, seeds: Sequence[PanelTerms]) -> list[Terms]:
    """Of the seeds that have the measure in every term."""
    scale = 100 if key in MEASURES and not MEASURES[key].is_percentage else 1
    weighted = (
        [(scale * weight, estimate_in(panel, key)) for weight, panel in terms if panel]
        for terms in seeds
        if all(panel for _, panel in terms)
    )
    return [terms for terms in weighted if all(each.interval or each.counts for _, each in terms)]


def _search(
    keys: Sequence[str], diagnosed: Sequence[Diagnosed], against: Point = SAMPLED
) -> Iterator[Contrast]:
    """The widest beam minus sampling, for models without smoothing."""
    for each, key in product(diagnosed, keys):
        if not each.system.is_smoothed:
            for contrast in _widest_minus(each, against, key):
                yield contrast._replace(names_measure=len(keys) > 1)


def _bleu_of_search(diagnosed: Sequence[Diagnosed]) -> Iterator[Contrast]:
    for each in _preferably_unsmoothed(diagnosed):
        yield from _widest_minus(each, SAMPLED, "bleu")


def _commoner_gender(diagnosed: Sequence[Diagnosed]) -> Iterator[Contrast]:
    for each in _preferably_unsmoothed(diagnosed):
        if rarer := each.runs[0].sweep.rarer_gender:
            commoner, sign = ("male", -1) if rarer == "female" else ("female", 1)
            yield from _widest_minus(each, SAMPLED, "female_share", f", {commoner} share", sign)


def _widest_minus(
    each: Diagnosed, against: Point, key: str, about: str = "", sign: int = 1
) -> Iterator[Contrast]:
    if (widest := _widest(each.points)) and widest != against:
        sweeps = (run.sweep for run in each.runs)
        seeds: list[PanelTerms] = [[(sign, s.at(widest)), (-sign, s.at(against))] for s in sweeps]
        contrast = f"{each.system.full_label}: {widest.label} - {against.label}{about}"
        yield Contrast(each, each.runs[0].sweep.split, contrast, key, seeds)


def _matched(key: str, diagnosed: Sequence[Diagnosed], early: bool = True) -> Iterator[Contrast]:
    """Beam search minus sampling. `{rarer}` in the key stands for the rarer gender."""

    def searched(matched: Matched) -> Panel | None:
        if not early:
            return matched.searched
        return matched.early if matched.match and matched.match.gap.is_close else None

    for each in _preferably_unsmoothed(diagnosed):
        rarer, seeds = each.runs[0].sweep.rarer_gender, [r.matched for r in each.runs if r.matched]
        # A run keeps its latest comparison, which may be of other sentences or another search.
        kinds = [(seed.split, point_of(seed.searched)) for seed in seeds]
        for kind in dict.fromkeys(kinds):
            alike = [seed for seed, other in zip(seeds, kinds, strict=True) if other == kind]
            search = f"{'early ' * early}{kind[1].label}"
            about = f", {rarer}" if "{rarer}" in key else ""
            contrast = f"{each.system.full_label}: {search} - {SAMPLED.label}{about}"
            terms: list[PanelTerms] = [[(1, searched(seed)), (-1, seed.sampled)] for seed in alike]
            yield Contrast(each, kind[0], contrast, key.format(rarer=rarer), terms)


def _variants(
    keys: Sequence[str],
    diagnosed: Sequence[Diagnosed],
    pairs: Sequence[tuple[System, System]] = _SMOOTHING,
    minus_sampled: bool = False,
) -> Iterator[Contrast]:
    """One variant minus another when sampled, or how much larger that is under search."""
    for ours, theirs, key in product(diagnosed, diagnosed, keys):
        if ours.group is not theirs.group or not _is_pair(ours.system, theirs.system, pairs):
            continue
        weights, where = {SAMPLED: 1}, SAMPLED.label
        if minus_sampled:
            if not (widest := _widest([point for point in ours.points if point in theirs.points])):
                continue
            weights, where = {widest: 1, SAMPLED: -1}, f"{widest.label} minus {SAMPLED.label}"
        seeds, baseline = _terms(ours.runs, weights), _terms(theirs.runs, weights)
        if [run.seed for run in ours.runs] == [run.seed for run in theirs.runs]:
            negated = _terms(theirs.runs, {point: -weight for point, weight in weights.items()})
            seeds, baseline = [[*a, *b] for a, b in zip(seeds, negated, strict=True)], []
        label = f"{ours.system.label} - {theirs.system.label}, α={ours.system.alpha:g}, {where}"
        yield Contrast(ours, ours.runs[0].sweep.split, label, key, seeds, baseline, len(keys) > 1)


def _terms(runs: Sequence[DiagnosedRun], weights: dict[Point, int]) -> list[PanelTerms]:
    return [[(weight, run.sweep.at(point)) for point, weight in weights.items()] for run in runs]


def _is_pair(ours: System, theirs: System, pairs: Sequence[tuple[System, System]]) -> bool:
    return (ours, theirs) in [
        (first.at(ours.alpha), second.at(ours.alpha)) for first, second in pairs
    ]


def _widest(points: Sequence[Point]) -> Point | None:
    """With the default length normalisation, if a search had it."""
    searches = [point for point in points if point.beam]
    return max(
        searches,
        key=lambda point: (point.length_penalty == DEFAULT_LENGTH_PENALTY, point.beam),
        default=None,
    )


def _preferably_unsmoothed(diagnosed: Sequence[Diagnosed]) -> list[Diagnosed]:
    served = {each.group for each in diagnosed if not each.system.is_smoothed}
    return [each for each in diagnosed if not each.system.is_smoothed or each.group not in served]


_CONTRASTS: dict[str, Contrasts] = {
    "search-raises-bleu": _bleu_of_search,
    "search-distorts-ngrams": partial(_search, _DISTANCES),
    "search-drops-punctuation": partial(_search, ["punctuation_rate"]),
    "search-copies": partial(_search, ["copy_rate"]),
    "wider-beams-copy": partial(_search, ["copy_rate"], against=GREEDY),
    "search-is-detectable": partial(_search, _DISCRIMINATORS),
    "search-favours-commoner-gender": _commoner_gender,
    "matched-search-loses-rarer-gender": partial(_matched, "{rarer}_recall"),
    "matched-search-misgenders": partial(_matched, "{rarer}_misgendering"),
    "search-alone-misgenders": partial(_matched, "{rarer}_misgendering", early=False),
    "matched-search-loses-rare-words": partial(_matched, "rare_word_f1"),
    "matched-search-fails-short-sentences": partial(_matched, "short_sentence_bleu"),
    "matched-search-has-fewer-good-sentences": partial(_matched, "good_sentences"),
    "smoothing-lowers-sampled-bleu": partial(_variants, ["bleu"]),
    "smoothing-distorts-samples": partial(_variants, [*_DISTANCES, "length_l1"]),
    "smoothing-adds-punctuation": partial(_variants, ["punctuation_rate"]),
    "smoothing-is-detectable": partial(_variants, _DISCRIMINATORS),
    "search-hides-smoothing": partial(_variants, ["bleu"], minus_sampled=True),
    "smoothing-leaks-source": partial(_variants, ["leakage_sentences"], pairs=[(LS_VS, VS)]),
    "mls-stops-leakage": partial(_variants, ["leakage_sentences"], pairs=[(MLS, LS_VS)]),
}
