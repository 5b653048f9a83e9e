"""The commands that are killed, on a corpus and a model that are as small as will do."""

import gzip
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

from mlsctl.data.synthetic import generate_pairs

# Enough for `prepare` to start its worker processes.
_DOWNLOADED_PAIRS = {"train": 13_000, "valid": 20, "test": 20}
_CORPUS = {"generate.train": 400, "generate.valid": 20, "generate.test": 30, "merges": 200}
_TRAINING = {
    "device": "cpu",
    "threads": 1,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "width": 32,
    "ffn_width": 32,
    "dropout": 0.2,
    "warmup": 10,
    "batch_tokens": 256,
    "accumulate": 2,
    "epochs": 3,
    "average": 2,
    "max_len_b": 20,
    "snapshots": 2,
    "snapshot_epochs": 1,
    "save_minutes": 0.0005,
}


@dataclass(frozen=True)
class Scenario:
    arguments: list[str]
    trials: int
    after: str | None = None
    """The scenario whose home it starts from."""


def scenarios(folder: Path, address: str) -> dict[str, Scenario]:
    """Write the commands' input files into `folder`, which is served at `address`."""
    training = ["--config", _write(folder / "training.yaml", _TRAINING)]
    generated = [f"--set={key}={value}" for key, value in _CORPUS.items()]
    sizes = {split: _CORPUS[f"generate.{split}"] for split in _DOWNLOADED_PAIRS}
    recipe = {"src": "sy", "tgt": "en", "preset": "demo", "merges": _CORPUS["merges"]}
    grid = {
        "data": _write(folder / "generated.yaml", recipe | {"generate": sizes}),
        "variants": ["LS+VS", "MLS"],
    }
    _write(folder / "downloaded.yaml", recipe | _downloads(folder, address))
    study = _write(folder / "study.yaml", grid)
    trained = _write(folder / "trained.yaml", {"data": "demo", "variants": ["MLS"]})
    # Training takes most kills, so the scenarios named `-end` have little or none left to do.
    return {
        "prepare": Scenario(["prepare", str(folder / "downloaded.yaml")], trials=6),
        "corpus": Scenario(["prepare", "demo", *generated], trials=0),
        "train": Scenario(["train", "--smoothing=mls", "--name=run", *training], 12, "corpus"),
        "train-on-two": Scenario(["train", "--devices=2", "--epochs=2", *training], 1, "corpus"),
        "train-end": Scenario(["train", "--set=max_updates=2", *training], 6, "corpus"),
        "evaluate": Scenario(["evaluate", "run", "--temperature=0.8", "--nbest=4"], 6, "train"),
        "diagnose": Scenario(["diagnose", "run", "--temperatures=1", "--beams=1,2"], 6, "train"),
        "reproduce": Scenario(["reproduce", study, "--jobs=1", *training], trials=5),
        "reproduce-end": Scenario(["reproduce", trained, *training], 2, "train"),
    }


@contextmanager
def serving(folder: Path) -> Iterator[str]:
    """Yield the address, on loopback, of the folder's files."""

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_: object) -> None: ...

    class Server(HTTPServer):
        def handle_error(self, *_: object) -> None:
            """Its clients get killed."""

    with Server(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def _downloads(folder: Path, address: str) -> dict[str, object]:
    """The part of a recipe that fetches its text."""
    mirrors = {}
    for split, pairs in generate_pairs(_DOWNLOADED_PAIRS, seed=1).items():
        text = "".join(f"{source}\t{target}\n" for source, target in pairs)
        (folder / f"{split}.tsv.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
        mirrors[split] = {"mirrors": [f"{address}/{split}.tsv.gz"]}
    return {"downloads": mirrors, **{split: [{"download": split}] for split in mirrors}}


def _write(path: Path, fields: object) -> str:
    path.write_text(json.dumps(fields))  # JSON is YAML.
    return str(path)
