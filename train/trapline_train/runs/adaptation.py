"""Resolving the recipe settings that depend on the training data, or on a stored run."""

from dataclasses import asdict, replace
from itertools import compress
from pathlib import Path
from typing import Any

import pandas as pd

from trapline.arrays import Flags
from trapline.system.console import log
from trapline_schema.errors import TraplineError
from trapline_train.datasets.dataset import COMPETITION, HAKUNA, Dataset
from trapline_train.recipes.recipe import OPTIONAL_SECTIONS, FinderSettings, Recipe
from trapline_train.runs.description import SOURCE_DIGESTS
from trapline_train.storage.run_folder import RECORD, has_training_state, read_record

# Earlier releases replaced the value of each key by that of the key that it maps to.
_FORMERLY_REPLACED_KEYS = {
    "view.width": "max_side_without_detections",
    "view.height": "max_side_without_detections",
    "names.side": "names.side_alone",
}


def adapt_recipe(recipe: Recipe, dataset: Dataset) -> Recipe:
    """Choose the crop sizes and the source of boxes for the training `dataset`."""
    if has_labels_without_examples(dataset):
        recipe = recipe.for_labels_without_examples()
    if needs_built_in_detector(recipe, dataset.frames):
        recipe = replace(recipe, finder=FinderSettings())
    if not recipe.uses_boxes:
        recipe = replace(recipe, finder=None)
    return recipe.for_frames(dataset.frames)


def has_labels_without_examples(dataset: Dataset, training_mask: Flags | None = None) -> bool:
    """Whether the model keeps a label that no training row has."""
    targets = dataset.targets if training_mask is None else dataset.targets[training_mask]
    absent_labels = set(compress(dataset.labels, ~targets.any(axis=0)))
    if dataset.layout in (HAKUNA, COMPETITION):
        return bool(absent_labels)
    return not absent_labels.isdisjoint(dataset.declared_labels)


def needs_built_in_detector(recipe: Recipe, frames: pd.DataFrame) -> bool:
    """Whether images would be cropped to their centre square without the user's request."""
    is_unspecified = recipe.finder is None and "finder" not in recipe.overrides
    return is_unspecified and recipe.view.kind == "square" and bool(frames["boxes"].isna().any())


def log_crop_source(recipe: Recipe, frames: pd.DataFrame) -> None:
    """Report where an adapted `recipe` does not crop by the detector records."""
    missing_count, view = int(frames["boxes"].isna().sum()), recipe.view
    if not recipe.uses_boxes and missing_count < len(frames):
        log.info(
            "Recipe %s trains on whole frames, so the detections affect only the report, which "
            "draws their boxes and hides images of people.",
            recipe.name,
        )
    if view.kind == "square" and missing_count:
        summary = f"{missing_count:,} of {len(frames):,} images have no detector record"
        if recipe.finder:
            log.info(
                "%s. The built-in finder crops them, in training and in prediction; "
                "--set finder=false uses centre squares.",
                summary,
            )
        else:
            log.warning("%s and there is no finder, so they train as centre squares.", summary)
    if missing_count == len(frames) and recipe.max_side_without_detections in (
        view.width,
        view.height,
    ):
        log.info(
            "The data has no detections, so crops are %dx%d (max_side_without_detections=%d).",
            view.width,
            view.height,
            recipe.max_side_without_detections,
        )


def is_legacy_record(record_path: Path) -> bool:
    """Whether an earlier release wrote this job record: it has no source digests."""
    return record_path.exists() and SOURCE_DIGESTS not in read_record(record_path)


def is_legacy_run(run_directory: Path) -> bool:
    """Whether this is an earlier release's run, finished or resumable.

    Its command may have settings without effect, and must still match it.
    """
    return has_training_state(run_directory) and is_legacy_record(run_directory / RECORD)


def resolve_for_stored_job(recipe: Recipe, record_path: Path) -> Recipe:
    """Resolve `recipe` as the release that wrote `record_path` did, so that its job still matches.

    A legacy record predates the default finder for square views, the precedence of a
    user's crop size, and `section=true` keeping the recipe's values.
    """
    record = read_record(record_path)
    stored, changed_keys = record["recipe"], []
    if record.get("base") and "backbone" not in recipe.overrides:  # --on-top-of does not use it.
        recipe = replace(recipe, backbone=stored["backbone"])
    for key in recipe.overrides:
        if _is_absent(key, stored) and getattr(recipe, key.partition(".")[0]):
            raise TraplineError(
                f"{record_path.parent} holds the results of a different job: its release had no "
                f"setting {key}. Pass a new --out."
            )
    for section in OPTIONAL_SECTIONS:
        if (reset := _find_reset_section(recipe, section, stored.get(section))) is not None:
            recipe = replace(recipe, **{section: reset})
            changed_keys.append(section)
    overrides = [key for key in recipe.overrides if key not in _FORMERLY_REPLACED_KEYS]
    requests_detector = any(key.partition(".")[0] == "finder" for key in overrides)
    can_inherit_detector = recipe.view.kind == "square" or not recipe.head
    if can_inherit_detector and not (requests_detector or stored.get("finder")):
        changed_keys += ["finder=false"] if recipe.finder else []
        recipe = replace(recipe, finder=None)
        overrides.append("finder")
    requested = recipe.to_dict()
    for key in set(_FORMERLY_REPLACED_KEYS) & set(recipe.overrides):
        stored_value = _get_setting(stored, key)
        was_replaced = stored_value == _get_setting(stored, _FORMERLY_REPLACED_KEYS[key])
        if was_replaced and stored_value != _get_setting(requested, key):
            changed_keys.append(key)
    if changed_keys:
        log.warning(
            "%s is from an earlier release, and keeps that release's %s. "
            "Pass a new --out to train with the current values.",
            record_path.parent,
            ", ".join(sorted(changed_keys)),
        )
    return replace(recipe, overrides=tuple(overrides))


def _get_setting(settings: dict[str, Any], key: str) -> Any:
    section, _, name = key.rpartition(".")
    return ((settings.get(section) or {}) if section else settings).get(name)


def _is_absent(key: str, stored: Any) -> bool:
    """Whether a `stored` recipe predates the dotted `key`."""
    name, _, remainder = key.partition(".")
    if not isinstance(stored, dict) or name in ("", "spellings"):
        return False
    return name not in stored or _is_absent(remainder, stored[name])


def _find_reset_section(recipe: Recipe, section: str, stored: dict[str, Any] | None) -> Any:
    """Return `section` as `section=true` formerly reset it, if the `stored` job has that reset."""
    current = getattr(recipe, section)
    if not (current and stored and section in recipe.overrides):
        return None
    reset_values = {
        name: default
        for name, default in asdict(type(current)()).items()
        if default != getattr(current, name)
        and not any(f"{key}.".startswith(f"{section}.{name}.") for key in recipe.overrides)
    }
    if reset_values and reset_values.items() <= stored.items():
        return replace(current, **reset_values)
    return None
