from pathlib import Path
from typing import TYPE_CHECKING

import click

from trapline_harness import options, output_kinds
from trapline_harness.output_guard import check_output, output_option
from trapline_schema.errors import TraplineError
from trapline_train.datasets.source import Source

if TYPE_CHECKING:
    from trapline_harness.packing import Packing


@click.command()
@options.labelled_data
@output_option(
    "--out", output_kinds.PARENT_DIRECTORY, required=True, help="For the runs and the zip."
)
@click.option("--plan", default="winners", show_default=True, help="A name or a TOML file.")
@options.changes
@options.holdout
@options.packing
@options.seed
@options.ray
def ensemble(
    data: Source,
    out: Path,
    plan: str,
    changes: tuple[str, ...],
    seasons: tuple[str, ...],
    locations: tuple[str, ...],
    packing: "Packing",
    seed: int,
    ray: str | None,
    workers: int | None,
) -> None:
    """Train and pack a whole ensemble, by default the winners'."""
    from trapline_harness.jobs import planned_recipes, read_for_training, train_planned
    from trapline_harness.packing import pack_runs
    from trapline_train.machines.choice import machines_at
    from trapline_train.runs.ensemble import Blend, load_plan
    from trapline_train.runs.request import Request

    wanted = load_plan(plan)
    recipes = planned_recipes(wanted, changes)
    archive, run_directories = out / "submission.zip", [out / recipe.name for recipe in recipes]
    for run_directory in run_directories:
        check_output("--out", run_directory, output_kinds.RUN)
    check_output("--out", archive, output_kinds.SUBMISSION_ZIP)
    if archive.exists() and not any(map(output_kinds.RUN.matches, run_directories)):
        raise TraplineError(
            f"--out {out} has a {archive.name} and no run of the plan {plan}, so that zip is not "
            "this ensemble's and is not replaced. Pass another path."
        )
    dataset, seasons = read_for_training([data], seasons, locations)
    with machines_at(ray, workers) as machines:
        requests = [
            Request(dataset, recipe, out / recipe.name, seed, seasons, locations, None, machines)
            for recipe in recipes
        ]
        parts = train_planned(wanted, requests)
    blend = Blend(parts, wanted.average_passes, wanted.average_frames)
    click.echo("\n".join(pack_runs(blend, archive, packing)))
