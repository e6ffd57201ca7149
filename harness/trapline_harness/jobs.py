"""What the training commands have in common."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from click.core import ParameterSource
from numpy.typing import NDArray

from trapline.models.frameworks import import_keras
from trapline.system.console import log
from trapline_harness.labelled_data import read_labelled
from trapline_harness.summaries import describe_findings
from trapline_schema.errors import TraplineError
from trapline_schema.manifest import Manifest
from trapline_train.datasets.dataset import Dataset
from trapline_train.datasets.sorted_folders import TEST_PART
from trapline_train.datasets.source import Source
from trapline_train.evaluation.figures import Evaluation
from trapline_train.experiments.cross_validation import RECORD as CV_RECORD
from trapline_train.names.spelling import read_names
from trapline_train.recipes.recipe import SPELLINGS_KEY, Recipe, list_change_keys, load_recipe
from trapline_train.runs.adaptation import is_legacy_record, is_legacy_run, resolve_for_stored_job
from trapline_train.runs.ensemble import Part, Plan
from trapline_train.runs.request import Request
from trapline_train.runs.setting_rules import Job, require_effective_settings
from trapline_train.runs.training import train
from trapline_train.storage.run_folder import REPORT, checkpoints_of

NO_SEASON = "none"


def chosen_recipe(
    name: str,
    changes: Sequence[str],
    epochs: int | None = None,
    weights: Path | None = None,
    spellings: Path | None = None,
) -> Recipe:
    option_values = {
        ("--epochs", "training.epochs"): epochs,
        ("--weights", "weights"): str(weights.resolve()) if weights else None,
    }
    changes = list(changes)
    for (option, key), value in option_values.items():
        if value is None:
            continue
        if key in list_change_keys(changes):
            raise TraplineError(f"{option} and --set {key} set the same key. Pass one of them.")
        changes.append(f"{key}={json.dumps(value, ensure_ascii=False)}")
    recipe = load_recipe(name, changes)
    return _add_spellings(recipe, spellings) if spellings else recipe


def _add_spellings(recipe: Recipe, path: Path) -> Recipe:
    if not recipe.names:
        raise TraplineError(f"--names has no effect: recipe {recipe.name} has no [names].")
    entries = read_names(path)
    if not (spellings := {label: words for label, words in entries.items() if words}):
        raise TraplineError(
            f"--names has no effect: {path} has no line like `VUVU = red fox`. To add its species "
            "to the model, pass it to `train` as DATA, without --names."
        )
    return replace(
        recipe,
        names=replace(recipe.names, spellings=recipe.names.spellings | spellings),
        overrides=(*recipe.overrides, *(f"{SPELLINGS_KEY}.{label}" for label in entries)),
    )


def reject_options(parameter_names: Sequence[str], reason: str) -> None:
    """Raise UsageError if the current command line sets one of these options."""
    context = click.get_current_context()
    for parameter in context.command.params:
        if (
            parameter.name in parameter_names
            and context.get_parameter_source(parameter.name) is ParameterSource.COMMANDLINE
        ):
            raise click.UsageError(f"{parameter.opts[0]} has no effect: {reason}.")


def read_for_training(
    data: Sequence[Source], seasons: tuple[str, ...], locations: tuple[str, ...]
) -> tuple[Dataset, tuple[str, ...]]:
    """The data set, said aloud, and the seasons to hold out. A test/ folder is, unless told."""
    dataset = read_labelled(*data)
    log.info("%s", describe_findings(dataset))
    dataset = dataset.with_clip_frames()
    found = set(dataset.frames["season"].unique())
    if seasons == (NO_SEASON,) and NO_SEASON not in found:
        return dataset, ()
    if not (seasons or locations) and {TEST_PART} < found:
        log.info("Holding out %r. --holdout-season %s trains on it too.", TEST_PART, NO_SEASON)
        return dataset, (TEST_PART,)
    return dataset, seasons


def prepare_cv_request(
    request: Request, folds: NDArray[np.str_], output_directory: Path | None
) -> Request:
    """Check the settings against all folds, or resolve them for an earlier release's result."""
    if output_directory and is_legacy_record(record_path := output_directory / CV_RECORD):
        return replace(request, recipe=resolve_for_stored_job(request.recipe, record_path))
    training_masks = [folds != fold for fold in np.unique(folds)]
    require_effective_settings(Job.from_request(request, training_masks))
    return request


def _validate_requests(requests: Sequence[Request]) -> None:
    if not any(is_legacy_run(request.out) for request in requests):
        require_effective_settings(*map(Job.from_request, requests))


def train_with_report(request: Request) -> Manifest:
    _validate_requests([request])
    return _train_and_write_report(request)


def _train_and_write_report(request: Request) -> Manifest:
    def report(evaluation: Evaluation) -> None:
        from trapline_harness.report.labelled import write_labelled_report

        write_labelled_report(request.out / REPORT, evaluation)

    return train(request, report)


def planned_recipes(plan: Plan, changes: Sequence[str]) -> list[Recipe]:
    """Load a plan's recipes, and try every download now, not after days of training."""
    if "average_frames" in list_change_keys(changes):
        raise TraplineError("average_frames has no effect on an ensemble. Set it in the --plan.")
    import_keras()
    from trapline_train.backbones import find_backbone

    recipes = [
        chosen_recipe(model.recipe, changes, weights=Path(model.weights) if model.weights else None)
        for model in plan.models
    ]
    recipes_by_name = {recipe.name: recipe for recipe in recipes}
    for model, recipe in zip(plan.models, recipes, strict=True):
        if recipe != recipes_by_name[recipe.name]:
            raise TraplineError(
                f"Two different recipes have name={recipe.name!r}, which is their run directory."
            )
        if model.before_last_season and (recipe.training.order != "seasons" or recipe.head):
            raise TraplineError(f"{model.recipe} keeps no checkpoint from before the last season.")
        find_backbone(recipe.backbone).fetch(recipe.weights)
    return recipes


def train_planned(plan: Plan, requests: Sequence[Request]) -> list[Part]:
    _validate_requests(requests)
    parts = []
    for model, request in zip(plan.models, requests, strict=True):
        log.info("Model %s.", request.recipe.name)
        _train_and_write_report(request)
        folder = request.out
        if model.before_last_season:
            if len(checkpoints := checkpoints_of(folder)) < 2:
                raise TraplineError("before_last_season needs two seasons of training data.")
            folder = checkpoints[-2]
        parts.append(Part(folder, model.weight, model.mirror_weight))
    return parts
