import json
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trapline_harness import options, output_kinds
from trapline_harness.output_guard import output_option
from trapline_train.datasets.source import Source

if TYPE_CHECKING:
    from trapline_train.recipes.recipe import Recipe


@click.command()
@options.labelled_data
@click.option(
    "--by",
    type=click.Choice(["season", "location", "day", "sequence"]),
    help="What a fold keeps whole. By default locations, else days, else sequences.",
)
@click.option("--folds", "folds_file", type=options.EXISTING_FILE, help="A CSV of seq_id and fold.")
@click.option("--count", type=click.IntRange(2), default=5, show_default=True, help="Most folds.")
@output_option(
    "--out",
    output_kinds.CROSS_VALIDATION,
    help="For the predictions and a report; fine-tuning needs it.",
)
@options.recipe
@options.seed
@options.as_json
@options.ray
def cv(
    data: Source,
    by: Any,
    folds_file: Path | None,
    count: int,
    out: Path | None,
    recipe: "Recipe",
    seed: int,
    as_json: bool,
    ray: str | None,
    workers: int | None,
) -> None:
    """Cross-validate a recipe, to learn what to expect of new cameras."""
    from trapline_harness import cv_results
    from trapline_harness.jobs import prepare_cv_request, reject_options
    from trapline_harness.labelled_data import read_labelled
    from trapline_train.experiments import cross_validation
    from trapline_train.machines.choice import machines_at
    from trapline_train.runs.adaptation import is_legacy_record
    from trapline_train.runs.request import Request

    if by and folds_file:
        raise click.UsageError("Give --by or --folds, not both.")
    if folds_file or by == "season":
        reject_options(("count",), "--folds and --by season define the folds themselves")
    if recipe.training.epochs and not out:
        raise click.UsageError("This recipe trains a network per fold. Name a folder with --out.")
    is_legacy = bool(out and is_legacy_record(out / cross_validation.RECORD))
    dataset = read_labelled(replace(data, keeps_unverified=is_legacy)).with_clip_frames()
    if folds_file:
        folds = cross_validation.folds_from(dataset, folds_file)
    else:
        by = by or cross_validation.default_unit(dataset, count)
        folds = cross_validation.folds_by(dataset, by, count, seed)
    with ExitStack() as held:
        machines = held.enter_context(machines_at(ray, workers))
        request = Request(dataset, recipe, out or Path(), seed, machines=machines)
        request = prepare_cv_request(request, folds, out)
        if out:
            held.enter_context(cv_results.claimed_folder(request, folds))
        result = cross_validation.cross_validate(request, folds)
        if out:
            cv_results.save(request, result)
    figures = cv_results.figures(result, per_image=not dataset.multi_label)
    figures["folds_by"] = by or "file"
    click.echo(json.dumps(figures) if as_json else cv_results.as_text(figures))
