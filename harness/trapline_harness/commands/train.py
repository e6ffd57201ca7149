from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trapline_harness import options, output_kinds
from trapline_harness.output_guard import output_option
from trapline_train.datasets.source import Source

if TYPE_CHECKING:
    from trapline_train.recipes.recipe import Recipe


@click.command()
@options.labelled_data
@click.argument("more", metavar="[DATA]...", nargs=-1, type=options.EXISTING)
@output_option("--out", output_kinds.RUN, required=True, help="The run's folder.")
@options.recipe
@options.holdout
@click.option(
    "--on-top-of", type=options.EXISTING_FOLDER, help="Fit the sequence head on this run's network."
)
@options.seed
@options.ray
def train(
    data: Source,
    more: tuple[Path, ...],
    out: Path,
    recipe: "Recipe",
    seasons: tuple[str, ...],
    locations: tuple[str, ...],
    on_top_of: Path | None,
    seed: int,
    ray: str | None,
    workers: int | None,
) -> None:
    """Train a model. Repeat the command to resume.

    DATA is labelled photos, a .txt file with a species a line, or both. The model knows every
    listed species, by its name alone where no photo shows it.
    A survey gives its checked photos. Of several DATA, the options for reading are for the first.
    """
    from trapline_harness.jobs import read_for_training, reject_options, train_with_report
    from trapline_harness.summaries import describe_training
    from trapline_train.machines.choice import machines_at
    from trapline_train.runs.adaptation import is_legacy_run
    from trapline_train.runs.from_names import add_species_list, train_from_names
    from trapline_train.runs.request import Request
    from trapline_train.storage.run_folder import REPORT

    paths = (data.path, *more)
    species_lists = [path for path in paths if path.is_file() and path.suffix.lower() == ".txt"]
    if len(species_lists) > 1:
        raise click.UsageError(f"Expected one species list; got {len(species_lists)}. Merge them.")
    if species_lists and not more:
        if seasons or locations or on_top_of or data != Source(data.path):
            raise click.UsageError("A list of species has no photos to read or to hold out.")
        reject_options(("seed", "ray", "workers"), "a species list has no images to process")
        click.echo(describe_training(train_from_names(data.path, recipe, out)))
        click.echo(f"The run is {out}")
        return
    if on_top_of:
        reject_options(("seed",), "--on-top-of reuses that run's validation split")
        if species_lists:
            raise click.UsageError(f"{species_lists[0]} has no effect: --on-top-of uses no names.")
    first, *others = (path for path in paths if path not in species_lists)
    sources = [replace(data, path=first), *map(Source, others)]
    sources = [replace(source, keeps_unverified=is_legacy_run(out)) for source in sources]
    dataset, seasons = read_for_training(sources, seasons, locations)
    if species_lists:
        dataset, recipe = add_species_list(dataset, recipe, species_lists[0])
    with machines_at(ray, workers) as machines:
        request = Request(dataset, recipe, out, seed, seasons, locations, on_top_of, machines)
        manifest = train_with_report(request)
    click.echo(describe_training(manifest))
    report = f", and its report {out / REPORT}" if (out / REPORT).exists() else ""
    click.echo(f"The run is {out}{report}")
