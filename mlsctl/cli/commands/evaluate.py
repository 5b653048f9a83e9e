from mlsctl.cli import decoding_options as options
from mlsctl.cli.app import DeviceOption, JsonFlag, Panel, RunArgument, SetOption, SplitOption, app
from mlsctl.cli.output import print_json
from mlsctl.workspace import Workspace


@app.command(rich_help_panel=Panel.RUNS)
def evaluate(
    name: RunArgument,
    split: SplitOption = "test",
    checkpoint: options.CheckpointOption = "final",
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
    as_json: JsonFlag = False,
) -> None:
    """Decode and score a run again, in another way. Earlier results stay."""
    from mlsctl.cli.views.runs import print_evaluation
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

    from mlsctl.runs.evaluate import evaluate as evaluate_run

    evaluation = evaluate_run(
        run, split, decoding, checkpoint=checkpoint, device=device, batch_size=batch_size
    )
    if as_json:
        print_json({"name": run.name, **evaluation.to_json()})
    else:
        print_evaluation(run, evaluation)
