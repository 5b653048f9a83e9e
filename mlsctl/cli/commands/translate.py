import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from mlsctl.cli import decoding_options as options
from mlsctl.cli.app import DeviceOption, EncodingOption, Panel, RunArgument, SetOption, app
from mlsctl.cli.streams import STANDARD_OUTPUT
from mlsctl.files import writing_to
from mlsctl.workspace import Workspace

if TYPE_CHECKING:
    from mlsctl.runs.evaluation import Translation


@app.command(rich_help_panel=Panel.RUNS)
def translate(
    name: RunArgument,
    checkpoint: options.CheckpointOption = "final",
    lang: Annotated[
        str | None, typer.Option(help="The input's language, if the model reads several.")
    ] = None,
    tokenized: Annotated[
        bool, typer.Option("--tokenized", help="The input is tokenised already.")
    ] = False,
    encoding: EncodingOption = None,
    beam: options.BeamOption = None,
    length_penalty: options.LengthPenaltyOption = None,
    temperature: options.TemperatureOption = None,
    top_k: options.TopKOption = None,
    top_p: options.TopPOption = None,
    seed: options.SamplingSeedOption = None,
    nbest: options.NbestOption = None,
    batch_size: options.BatchSizeOption = None,
    device: DeviceOption = None,
    assignments: SetOption = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print a JSON object a line, with token probabilities.")
    ] = False,
) -> None:
    """Translate standard input, line for line.

    With --nbest above 1, each translation is a row of: line number, score, text.
    """
    from mlsctl.data.reading import arriving_lines
    from mlsctl.runs.store import find_run

    run = find_run(Workspace.default(), name)
    decoding = options.decoding_from(
        run,
        assignments,
        beam=beam,
        length_penalty=length_penalty,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        sampling_seed=seed,
        nbest=nbest,
    )

    from mlsctl.runs.translator import LINES_AT_A_TIME, Translator

    chunks = arriving_lines(sys.stdin.buffer, "standard input", encoding, LINES_AT_A_TIME)
    translator = Translator(run, checkpoint, device=device, batch_size=batch_size)
    results = translator.translate_chunks(chunks, decoding, lang=lang, tokenized=tokenized)
    for number, translations in enumerate(results, start=1):
        with writing_to(STANDARD_OUTPUT):
            for row in _rows(number, translations, decoding.nbest, as_json):
                sys.stdout.buffer.write(f"{row}\n".encode())
            sys.stdout.buffer.flush()


def _rows(
    number: int, translations: list["Translation"], nbest: int, as_json: bool
) -> Iterator[str]:
    if as_json:
        record = {"line": number, "translations": [asdict(each) for each in translations]}
        yield json.dumps(record, ensure_ascii=False)
    elif nbest == 1:
        yield translations[0].text
    else:
        yield from (f"{number}\t{each.score:.4f}\t{each.text}" for each in translations)
