"""Dictionaries and ids, against those that real fairseq makes from the same tokenised text."""

import io

import pytest
from subword_nmt.apply_bpe import BPE

from mlsctl.data.prepare import prepare
from mlsctl.workspace import Workspace
from tests.training.fairseq.conftest import fairseq  # noqa: F401


@pytest.mark.slow
def test_both_vocabularies_with_a_threshold_equal_fairseqs(fairseq, corpora, tmp_path):  # noqa: F811
    files = {"train": "newsdev2016", "valid": "newstest2016", "test": "train"}
    overrides = {split: corpora / "wmt16-ro-en" / name for split, name in files.items()}
    workspace = Workspace(tmp_path / "experiments")
    dataset = prepare(workspace, "wmt16-roen", overrides=overrides | {"merges": 2000})
    for side, lang in [("source", "ro"), ("target", "en")]:
        bpe = BPE(io.StringIO(dataset.subword_model(side).file.read_text("utf-8")))
        for split in files:
            lines = map(bpe.segment, dataset.sentences(split, side, "tokenized"))
            (tmp_path / f"{split}.{lang}").write_text("\n".join(lines) + "\n", "utf-8")
    arguments = ["-s", "ro", "-t", "en", "--thresholdsrc", 10, "--thresholdtgt", 10]
    arguments += [f"--{split}pref={tmp_path / split}" for split in files]
    for vocab, flags in {"shared": ["--joined-dictionary"], "separate": []}.items():
        fairseq("preprocess", *arguments, *flags, "--destdir", tmp_path / vocab)
        ours = list(dataset.bin_folder(vocab).iterdir())
        assert len(ours) == 14
        for path in ours:
            assert path.read_bytes() == (tmp_path / vocab / path.name).read_bytes(), path.name
