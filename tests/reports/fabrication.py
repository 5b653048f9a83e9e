"""Run folders made without training: real records and real scores of made-up translations."""

import math
import random
from dataclasses import dataclass, fields, replace
from functools import cache, partial

from mlsctl.data.dataset import Description, open_dataset, publish
from mlsctl.files import fingerprint, read_json, write_json
from mlsctl.metrics.calibration import calibration_score
from mlsctl.metrics.scores import Texts, score_corpus
from mlsctl.runs.evaluation import Line, Translation
from mlsctl.runs.identity import imported_run_id
from mlsctl.runs.plan import plan_run
from mlsctl.runs.store import Run
from mlsctl.runs.train import create_run
from mlsctl.training.history import TrainRow, ValidRow
from mlsctl.workspace import Workspace

SENTENCES = 60
WORDS = [first + last for first in ("ba", "do", "ki", "mu", "ne") for last in "lmnrst"]

TRANSFORMER = {"smoothing": "none", "vocab": "separate"}
VS = {"smoothing": "none"}
LS = {"smoothing": "ls", "vocab": "separate"}
LS_VS = {"smoothing": "ls"}
MLS = {"smoothing": "mls"}
WLS = {"smoothing": "wls"}


@cache
def references(split):
    draw = random.Random(split)
    return tuple(" ".join(draw.choices(WORDS, k=draw.randint(8, 14))) for _ in range(SENTENCES))


@cache
def _scorer(split):
    text = list(references(split))
    options = {"lang": "en", "lowercase": False, "tokenizer": "none"}
    return partial(score_corpus, references=[Texts(text, text)], **options)


@cache
def outputs(split, errors, luck):
    """The references with a share `errors` of their words wrong, and the scores of that."""
    draw = random.Random(f"{split} {errors} {luck}")
    words = [
        ["wrong" if draw.random() < errors else word for word in line.split()]
        for line in references(split)
    ]
    confidences = [[draw.uniform(0.7, 1) for _ in line] for line in words]
    text = [" ".join(line) for line in words]
    scores = _scorer(split)(Texts(text, text))
    scores["ece"] = calibration_score(words, confidences, [r.split() for r in references(split)])
    translations = [
        Translation(line, line, tokens, [*map(math.log, probabilities), 0.0], -1.0)
        for line, tokens, probabilities in zip(text, words, confidences, strict=True)
    ]
    return translations, scores


@dataclass
class Lab:
    workspace: Workspace

    def run(
        self,
        variant,
        errors=0.3,
        *,
        data="demo",
        name=None,
        preset=None,
        status="finished",
        nll=2.0,
        signature="",
        source="source",
        cut=0,
        more=(),
        imported_from=None,
        **settings,
    ):
        """Runs with equal `errors` and seed have the same translations.

        `cut` of them reach the limit. `more` are test sets that were added after training.
        """
        dataset = open_dataset(self.workspace, data)
        plan = plan_run(
            self.workspace, dataset, variant | settings, preset=preset, name=name, existing=[]
        )
        create_run(replace(plan, from_scratch=True))
        if imported_from:
            identity = imported_run_id(plan.settings, dataset.sha256, "0" * 64)
            record = replace(plan.run.record, id=identity, preset=None, imported_from=imported_from)
            record.write(plan.run.folder / "run.json")
            plan = replace(plan, run=Run(self.workspace, plan.run.name))
            plan.run.update_outcome(weights_sha256="0" * 64)
        run = plan.run
        if status != "finished":
            run.update_outcome(
                status=status, error="The loss is NaN." if status == "failed" else None
            )
            return run
        for epoch in (1, 2):
            run.history.append(TrainRow(epoch, 20 * epoch, 9.0, nll / epoch + 0.2, 1e-3, 500, 1.0))
            run.history.append(ValidRow(epoch, 20 * epoch, 9.0, nll / epoch))
        reported = {
            split: self._evaluate(plan, split, errors, signature, source, cut)
            for split in ("valid", "test")
        }
        for split in more:
            self._evaluate(plan, split, errors, signature, source, cut)
        run.update_outcome(status=status, reported=reported, weights_sha256="0" * 64, parameters=9)
        return run

    def seeds(self, variant, errors, count=3, **more):
        return [self.run(variant, errors, seed=seed + 1, **more) for seed in range(count)]

    def dataset(self, name, **changes):
        """The demo dataset's files, described as another corpus."""
        original = open_dataset(self.workspace, "demo")
        described = {each.name: getattr(original, each.name) for each in fields(Description)}
        paths = {file: original.folder / file for file in original.files}
        # One more file gives each name its own hash.
        files = original.files | {fingerprint(name): original.files["classes.txt"]}
        paths[fingerprint(name)] = paths["classes.txt"]
        described |= {"name": name, "files": files, "recipe": None}
        described |= {"is_synthetic": False, "changed_settings": []} | changes
        publish(self.workspace, Description(**described), paths)

    def multilingual(self, name, **changes):
        text = open_dataset(self.workspace, "demo").text["en"]
        halves = {"de-en": SENTENCES // 2, "ro-en": SENTENCES // 2}
        languages = dict.fromkeys(("de", "ro", "en"), text)
        self.dataset(name, text=languages, directions={"valid": halves, "test": halves}, **changes)

    def _evaluate(self, plan, split, errors, signature, source, cut):
        translations, scores = outputs(split, errors, plan.settings.seed)
        translations = [replace(t, reached_limit=at < cut) for at, t in enumerate(translations)]
        description = {
            "split": split,
            "checkpoint": "final",
            "decoding": plan.decoding.model_dump(),
            "decoding_label": plan.decoding.label,
            "test_set": f"{source} {split}",
            "parts": {name: [at.start, at.stop] for name, at in plan.dataset.parts(split).items()},
        }
        lines = [
            Line(source, reference, [translation])
            for reference, translation in zip(references(split), translations, strict=True)
        ]
        signed = {m: replace(s, signature=s.signature + signature) for m, s in scores.items()}
        evaluation = plan.run.evaluation(f"{split}-final-{plan.decoding.label}")
        evaluation.write(description, lines, signed)
        return evaluation.key


def report(cli, *arguments):
    return cli("report", *arguments, "--json").json


def table(cli, number, *arguments):
    return report(cli, "--table", number, *arguments)["tables"][0]


def cells(column):
    return {cell["label"]: cell for cell in column["cells"]}


def only_column(found):
    [block] = found["blocks"]
    [column] = block["columns"]
    return column


def rewrite_record(run, change):
    """As release 0.2.0 wrote a run's record: without a hash of its own."""
    rewrite(run.folder / "run.json", lambda record: (record.pop("sha256", None), change(record)))


def rewrite(path, change):
    record = read_json(path)
    change(record)
    write_json(path, record)
