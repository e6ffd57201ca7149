import json
from pathlib import Path
from typing import Any

import click

from trapline_harness import options
from trapline_train.datasets.source import Source


@click.command()
@options.labelled_data
@click.argument(
    "runs", metavar="RUN...|CV...", nargs=-1, required=True, type=options.EXISTING_FOLDER
)
@click.option("--season", "seasons", type=options.names, default="", help="By default all unseen.")
@options.blend
@click.option("--fit-weights", is_flag=True, help="Fit the weights on the runs' validation data.")
@options.as_json
def compare(
    data: Source,
    runs: tuple[Path, ...],
    seasons: tuple[str, ...],
    weight: tuple[float, ...],
    mirror_weight: tuple[float, ...],
    fit_weights: bool,
    average_frames: Any,
    as_json: bool,
) -> None:
    """Rank runs on data that they held out, or rank the folders that `cv --out` left."""
    from trapline_harness.labelled_data import read_labelled
    from trapline_harness.summaries import describe_comparison
    from trapline_train.experiments import comparison
    from trapline_train.experiments.cross_validation import RECORD
    from trapline_train.experiments.out_of_fold import compare_cross_validations
    from trapline_train.experiments.ranking import metric_of
    from trapline_train.runs.ensemble import Part, parts_of
    from trapline_train.storage.stored_models import read_manifest

    parts, are_cv = parts_of(runs, weight, mirror_weight), [(run / RECORD).exists() for run in runs]
    if any(are_cv) and not all(are_cv):
        raise click.UsageError("Give either runs or cv's folders: they are scored on other data.")
    if any(are_cv) and (parts != list(map(Part, runs)) or average_frames):
        raise click.UsageError("For cv's folders the weights are fitted, and cannot be given.")
    dataset = read_labelled(data).with_clip_frames()
    if seasons:
        dataset = dataset.subset(dataset.touching(seasons, ()))
    if any(are_cv):
        rows, weights = compare_cross_validations(dataset, runs)
        parts = list(map(Part, runs, weights.tolist()))
    else:
        dataset = comparison.unseen_part(dataset, [read_manifest(run) for run in runs])
        if fit_weights:
            parts = comparison.fit_weights(parts, average_frames)
        rows = comparison.ablation(parts, dataset, average_frames)
    results = {
        "sequences": dataset.frames["sequence"].nunique(),
        "metric": metric_of(dataset),
        "weight": [part.weight for part in parts],
        "mirror_weight": [part.mirror_weight for part in parts],
        "rows": rows,
    }
    click.echo(json.dumps(results) if as_json else describe_comparison(results))
