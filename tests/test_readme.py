"""The README's commands work, in their order, with generated text and tiny models as stand-ins."""

import re
import shlex
from itertools import cycle, groupby
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

from mlsctl.cli.main import app
from mlsctl.data.dataset import dataset_names
from mlsctl.data.recipe import load_recipe, recipe_names
from mlsctl.data.synthetic import generate_pairs
from mlsctl.runs.store import run_names
from tests.conftest import QUICK, sets

README = Path(__file__).parents[1] / "README.md"
PAIRS = generate_pairs({"train": 300}, seed=1)["train"]
TINY = [*QUICK[1::2], "batch_tokens=512", "accumulate=1", "max_updates=1", "beam=1", "device=cpu"]

AS_WRITTEN = {"--help", "--version", "doctor", "recipes", "runs"}
ON_RUNS = {"compare", "diagnose", "evaluate", "export", "rerun", "show", "translate", "verify"}
ONLY_PARSED = {"import", "remove", "setup"}  # They need a checkpoint, an answer or a download.

_BLOCK = re.compile(r"^```.*?\n(.*?)^```|^ {4}((?:\\\n|[^\n])*)|`([^`]+)`", re.M | re.S)


def commands_in(markdown):
    """The arguments of each call. One that the text only names, as `mlsctl verify`, gets --help."""
    for match in _BLOCK.finditer(markdown):
        fenced, indented, inline = match.groups()
        code = fenced or indented or (inline or "").replace("\n", " ").replace("\\|", "|")
        is_in_table = markdown[: match.start()].rpartition("\n")[2].startswith("|")
        for line in code.replace("\\\n", " ").splitlines():
            for arguments in _calls(line):
                is_mention = inline and not is_in_table and len(arguments) == 1
                yield [*arguments, "--help"] if is_mention else arguments


def _calls(line):
    """Each `mlsctl` of a shell line, less its prompt, variables, redirections and comment."""
    if "mlsctl " not in line:
        return
    words = shlex.split(re.sub(r"\s[<>]+\s*\S+", "", line), comments=True)
    for _, part in groupby(words, lambda word: word in ("|", "&&")):
        program, *arguments = [word for word in part if not re.match(r"\$$|[A-Z_]+=", word)] or [""]
        if Path(program).name == "mlsctl" and arguments:
            yield arguments


class Reader:
    """Types commands in a workspace that has the runs `ls` and `mls`."""

    def __init__(self, cli):
        self.cli, self.dataset = cli, "demo"
        Path("tiny.yaml").write_text(yaml.safe_dump(dict(each.split("=") for each in TINY)))

    def follow(self, arguments):
        command = arguments[0]
        if command in AS_WRITTEN or "--help" in arguments:
            self.cli(*arguments)
            return
        given = _parsed(arguments)
        if command in ONLY_PARSED or given.get("bert") is not None:
            return
        stand_ins = self._on_runs if command in ON_RUNS else getattr(self, f"_{command}", None)
        assert stand_ins, f"tests/test_readme.py cannot run `mlsctl {shlex.join(arguments)}`"
        self.cli(*stand_ins(arguments, given), stdin=PAIRS[0][0].encode())

    def _demo(self, arguments, given):
        sizes = sets("generate.train=200", "generate.valid=10", "generate.test=10")
        elsewhere = type(self.cli)(self.cli.home / "elsewhere")
        elsewhere("prepare", "demo", *sizes)
        if not Path("mlsctl-demo").exists():
            elsewhere.workspace.root.rename("mlsctl-demo")
        return [*arguments, *sets(*TINY)]

    def _prepare(self, arguments, given):
        self.dataset = given["recipe"]
        if given["source_folder"]:
            Path(given["source_folder"]).mkdir(parents=True, exist_ok=True)
        if given["train"]:
            for name in (*given["train"], *(given["valid"] or ()), *(given["test"] or ())):
                _write_corpus(name, given["src"], given["tgt"])
            return arguments
        if not (recipe := load_recipe(self.dataset)).downloads:
            return arguments
        _write_corpus("stand-in", recipe.src, recipe.tgt)
        _write_corpus("few", recipe.src, recipe.tgt, PAIRS[:20])
        return [*arguments, "--train", "stand-in", "--valid", "few", "--test", "few"]

    def _vocab(self, arguments, given):
        return arguments if self._have(given["name"]) else [*arguments, self.dataset]

    def _train(self, arguments, given):
        data = [] if self._have(given["data"]) else ["--data", self.dataset]
        dry_run = ["--dry-run"] if given["engine"] == "fairseq" else []
        return [*arguments, *data, *dry_run, "--config", "tiny.yaml"]

    def _reproduce(self, arguments, given):
        if given["resources"]:
            Path(given["resources"]).touch()
        return [*arguments, "--dry-run"]

    def _report(self, arguments, given):
        self._have(*given["data"] or ())
        return arguments

    def _score(self, arguments, given):
        for name in filter(None, [*given["references"], *given["hypotheses"], given["source"]]):
            _write(name, [target for _, target in PAIRS[:30]])
        return arguments

    def _on_runs(self, arguments, given):
        """A placeholder, or a name whose hash is of the real corpus, becomes a run of ours."""
        if given.get("by"):
            return [*arguments, "ls", "mls"]
        named = given.get("names") or [given.get("original") or given["name"]]
        runs, ours = run_names(self.cli.workspace), cycle(["ls", "mls"])
        unknown = [name for name in named if not any(run.startswith(name) for run in runs)]
        return [next(ours) if word in unknown else word for word in arguments]

    def _have(self, *names):
        """Prepare those that `reproduce` would have, and say whether any is named."""
        for name in set(names) & set(recipe_names()) - set(dataset_names(self.cli.workspace)):
            self.follow(["prepare", name])
        return any(names)


def _parsed(arguments):
    name, *rest = arguments
    commands = get_command(app).commands
    assert name in commands, f"mlsctl has no command '{name}'"
    return commands[name].make_context(name, rest).params


def _write_corpus(name, src, tgt, pairs=PAIRS):
    if name.endswith(".tsv"):
        _write(name, map("\t".join, pairs))
        return
    for lang, lines in zip((src, tgt), zip(*pairs, strict=True), strict=True):
        _write(f"{name}.{lang}", lines)


def _write(name, lines):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(f"{line}\n" for line in lines))


@pytest.fixture
def offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mlsctl.data.corpora.fetch", lambda _: pytest.fail("it downloads"))


@pytest.mark.slow
def test_every_command_of_the_readme_works(copy_of_trained, offline, monkeypatch):
    monkeypatch.setattr("mlsctl.studies.local.executor.available_cores", lambda: 1)
    monkeypatch.setattr("mlsctl.runs.diagnosis.settings.TEMPERATURES", (0.0, 1.0))
    monkeypatch.setattr("mlsctl.runs.diagnosis.settings.BEAMS", (5,))
    commands = list(commands_in(README.read_text()))
    assert {"prepare", "train", "report"} <= {arguments[0] for arguments in commands}
    for study, name in re.findall(r"```yaml\n(# (\S+)\n.*?)```", README.read_text(), re.DOTALL):
        Path(name).write_text(study)
    reader = Reader(copy_of_trained)
    for arguments in commands:
        reader.follow(arguments)


def test_commands_are_found_wherever_markdown_has_code():
    markdown = (
        "mlsctl is prose, and `mlsctl verify` a mention, unlike `mlsctl show\nRUN`.\n"
        "```sh\ncd mlsctl && make demo\n$ mlsctl train \\\n  --set seed=2  # it's a comment\n"
        "echo 'Ja.' | MLSCTL_WORKSPACE=w .venv/bin/mlsctl translate RUN > out.en\n```\n"
        "\n    mlsctl \\\n        doctor\n\n"
        "| list | `mlsctl runs`, then `mlsctl vocab mine` |\n"
    )
    assert [" ".join(arguments) for arguments in commands_in(markdown)] == [
        *("verify --help", "show RUN", "train --set seed=2", "translate RUN", "doctor"),
        *("runs", "vocab mine"),
    ]


@pytest.mark.parametrize(
    ("command", "complaint"),
    [("plugin DIR", "cannot run"), ("fly", "no command"), ("setup fairseq --fast", "--fast")],
)
def test_a_command_that_is_unknown_or_wrong_fails(cli, offline, command, complaint):
    with pytest.raises(Exception, match=complaint):
        Reader(cli).follow(command.split())
