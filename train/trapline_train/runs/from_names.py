"""A list of species: as a zero-shot run, or as further labels of a data set."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from trapline.data.labels import EMPTY, PERSON, VEHICLE, get_generic_kind, label_key
from trapline.models.model import MANIFEST, Model
from trapline.models.names_only import NamesOnlyHead
from trapline.system.console import log
from trapline_schema.errors import TraplineError
from trapline_schema.manifest import REVIEW_ALL, Manifest, Provenance
from trapline_train.datasets.dataset import Dataset
from trapline_train.finder.weights import read_head
from trapline_train.names.captions import describe_labels
from trapline_train.names.spelling import read_names, spell_out
from trapline_train.recipes.recipe import HEAD, Recipe
from trapline_train.runs.adaptation import is_legacy_run, resolve_for_stored_job
from trapline_train.runs.description import build_recipe_identity, installed_versions, public_recipe
from trapline_train.runs.pretrained import add_finder, add_frozen_backbone, add_names_network
from trapline_train.runs.setting_rules import Job, require_effective_settings
from trapline_train.storage.checksums import write_checksums
from trapline_train.storage.conversion import with_its_precision
from trapline_train.storage.run_folder import RECORD, claimed_run
from trapline_train.storage.stored_models import read_manifest, save_head, write_manifest

_ALWAYS_KNOWN: Mapping[str, str] = {EMPTY: "", PERSON: "person", VEHICLE: "car or truck"}


def train_from_names(species: Path, recipe: Recipe, out: Path) -> Manifest:
    """`species` is a text file with a label on each line."""
    if not (recipe.names and recipe.finder) or recipe.training.epochs:
        raise TraplineError(
            "A model from a species list needs a recipe with [names], [finder] and "
            "training.epochs=0, like the default."
        )
    listed = read_names(species)
    listed |= _find_missing_default_labels(listed)
    if not is_legacy_run(out):
        require_effective_settings(Job(recipe, list(listed)))
        _require_consistent_spellings(recipe.names.spellings, listed, species)
    else:
        recipe = resolve_for_stored_job(recipe, out / RECORD)
    recipe = recipe.for_labels_without_examples()
    assert recipe.names and recipe.finder
    spellings = recipe.names.spellings | {label: words for label, words in listed.items() if words}
    names = replace(recipe.names, spellings=spellings)
    finder, recipe = recipe.finder, replace(recipe.without_detections(), names=names)
    labels, out = tuple(sorted(listed)), out.resolve()
    words = [spell_out(label, spellings) for label in labels]
    with claimed_run(out, build_recipe_identity(recipe) | {"data": [labels, words]}):
        if (out / MANIFEST).exists():
            log.info("%s is already finished.", out)
            return read_manifest(out)
        add_frozen_backbone(out, recipe)
        add_finder(out, finder, read_head(finder), recipe.finder_backbone_weights)
        add_names_network(out, names)
        head = NamesOnlyHead(describe_labels(labels, names), np.array(labels) == EMPTY)
        save_head(head, out / f"{HEAD}.npz")
        origin = Provenance(public_recipe(recipe), species.name, 0, 0, {}, "", "none", False)
        manifest = Manifest(
            labels=labels,
            priors=(1 / len(labels),) * len(labels),
            multi_label=False,
            members=(with_its_precision(out, recipe.member()),),
            trained_on=(origin,),
            labels_by=recipe.labels_by,
            review_below=REVIEW_ALL,
            review_empty_below=REVIEW_ALL,
            versions=installed_versions(),
        )
        write_checksums(out, Model(out, manifest).files())
        write_manifest(out, manifest)
    return manifest


def add_species_list(dataset: Dataset, recipe: Recipe, species: Path) -> tuple[Dataset, Recipe]:
    """Give a model trained on `dataset` every label of `species`, with or without examples."""
    if not (recipe.names and recipe.head and recipe.head.names):
        raise TraplineError(
            f"{species} has no effect: recipe {recipe.name} cannot predict a label without "
            "examples. That needs [names] and [head] with head.names, like the default."
        )
    listed = read_names(species)
    defaults = _find_missing_default_labels([*listed, *dataset.labels])
    _require_consistent_spellings(recipe.names.spellings, listed, species)
    # Of two spellings of one label, `spell_out` takes the later.
    spellings = {label: words for label, words in defaults.items() if words}
    spellings |= recipe.names.spellings | {label: words for label, words in listed.items() if words}
    recipe = replace(recipe, names=replace(recipe.names, spellings=spellings))
    return dataset.with_declared_labels([*listed, *defaults]), recipe


def _find_missing_default_labels(labels: Iterable[str]) -> dict[str, str]:
    """Those of `empty`, `person` and `vehicle` that `labels` lack, with their class prompts."""
    kinds = set(map(get_generic_kind, labels))
    return {label: words for label, words in _ALWAYS_KNOWN.items() if label not in kinds}


def _require_consistent_spellings(
    spellings: Mapping[str, str], listed: Mapping[str, str], species: Path
) -> None:
    """Raise TraplineError if the species list would replace one of the recipe's `spellings`."""
    listed_words = {label_key(label): words for label, words in listed.items() if words}
    for label, words in spellings.items():
        if (replacement := listed_words.get(label_key(label), words)) != words:
            raise TraplineError(
                f"names.spellings.{label} has no effect: that label is {replacement!r} for "
                f"{species}. Put `{label} = {words}` in that file instead."
            )
