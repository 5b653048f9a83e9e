"""A study's test sets: found, stored and checked before any run is trained."""

from glob import escape
from pathlib import Path

from mlsctl.analysis.comparison import check_disjoint
from mlsctl.data.dataset import Dataset
from mlsctl.data.recipe import list_recipes
from mlsctl.data.testsets import add_test_set, stored_directions, with_test_set
from mlsctl.errors import MlsctlError, suggest
from mlsctl.runs.evaluation import split_sha256
from mlsctl.studies.study import Study
from mlsctl.studies.trials import Corpora, DatasetOrRecipe
from mlsctl.workspace import Workspace


def check_test_sets(workspace: Workspace, study: Study, corpora: Corpora) -> None:
    """What can be refused before anything is downloaded or written."""
    for name, prefix in study.design.tests.items():
        if prefix and not any(Path(prefix).parent.glob(f"{escape(Path(prefix).name)}*")):
            raise MlsctlError(
                f"The test set '{name}' has no files at {prefix}.",
                "Its path is relative to the study's file.",
            )
        for corpus in () if prefix else corpora.values():
            if name not in (known := _known_names(workspace, corpus)):
                raise MlsctlError(
                    f"There is no test set '{name}' for {corpus.name}.",
                    f"{suggest(name, known)} For your own files, write `{name}: PREFIX`.".strip(),
                )


def _known_names(workspace: Workspace, corpus: DatasetOrRecipe) -> list[str]:
    if isinstance(corpus, Dataset):
        own, sources = list(corpus.splits), list(corpus.src_languages)
    else:
        own = ["valid", "test", *corpus.more_tests, *corpus.optional_tests]
        sources = [corpus.src] if corpus.src else []  # A combination's are not known yet.
    shipped = (
        r for r in list_recipes() if not sources or (r.src in sources and r.tgt == corpus.tgt)
    )
    offered = [name for recipe in shipped for name in recipe.optional_tests]
    return list(dict.fromkeys([*own, *stored_directions(workspace), *offered]))


def add_test_sets(
    workspace: Workspace, study: Study, corpora: Corpora, source_folder: Path | None
) -> None:
    """Store those that the workspace lacks, and refuse any on which arms could not be compared."""
    for choice, dataset in corpora.items():
        unchanged, pairs = corpora[choice.unchanged], {}
        is_asked = study.design.tests or choice.changes
        if not (is_asked and isinstance(dataset, Dataset) and isinstance(unchanged, Dataset)):
            continue
        for name in study.design.test_sets:
            if prefix := study.design.tests.get(name):
                add_test_set(workspace, dataset, name, prefix)
            ours, theirs = (
                with_test_set(workspace, each, name, source_folder) for each in (dataset, unchanged)
            )
            if split_sha256(ours, name) != split_sha256(theirs, name):
                raise MlsctlError(
                    f"`prepare: {choice.description}` changes the text of '{name}', so that "
                    "arm's scores could not be compared with the others'.",
                    "An arm may change how the training text is processed, but not the references.",
                )
            sources = ours.sentences(name, "source", "plain")
            pairs[name] = list(zip(sources, ours.references(name, "plain")[0], strict=True))
        check_disjoint(pairs)
