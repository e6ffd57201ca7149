"""How the recipes do at cameras that neither the head nor the finder has seen.

The built-in finder has seen boxes from all of Caltech's cameras, so `trapline cv` flatters it.
Here each photo is cropped by a finder that was fitted without its fold's cameras.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from benchmarks.measure import Bench, show
from trapline.data.frames import sequence_edges
from trapline.models.frameworks import import_keras
from trapline.models.heads import Features
from trapline.models.model import Model
from trapline.prediction.labelling import decide
from trapline.prediction.pipeline import conclude, predict_frames
from trapline.prediction.template import UNSEEN_LABEL_PROBABILITY
from trapline.prediction.work import Arrays, run_here
from trapline_train.datasets.dataset import Dataset
from trapline_train.datasets.reading import read_dataset
from trapline_train.evaluation.metrics import bootstrap_interval, row_losses, top_is_right
from trapline_train.evaluation.review import review_thresholds
from trapline_train.experiments.cross_validation import cross_validate, folds_from
from trapline_train.finder.samples import read_samples
from trapline_train.finder.weights import read_head, write_heads
from trapline_train.heads.features import extract, from_saved_features
from trapline_train.heads.sequence_model import fit_sequence_model
from trapline_train.names.captions import describe_labels
from trapline_train.recipes.recipe import FinderSettings, Recipe, load_recipe
from trapline_train.runs.description import describe_model
from trapline_train.runs.from_names import train_from_names
from trapline_train.runs.pretrained import add_finder, add_frozen_backbone, add_names_network
from trapline_train.runs.request import Request

SETS = ("caltech", "serengeti")
HEADER = (
    "AggLogLoss",
    "95% interval",
    "Right",
    "Seen species only",
    "Passed by the flag",
    "Right among those",
)
# Each is a change to the default's head, so all share its features.
ABLATIONS = {
    "no names": "head.names=false",
    "no help from the camera's other photos": "head.same_camera=false",
    "no summary from the finder": "head.finder_summary=0",
    "no neighbours": "head.neighbours=false",
}


@cache
def folded(bench: Bench, name: str) -> tuple[Dataset, np.ndarray]:
    dataset = read_dataset(bench.samples / name)
    return dataset, folds_from(dataset, bench.samples / f"folds_{name}.csv")


@cache
def held_out_finders(bench: Bench, settings: FinderSettings) -> dict[str, FinderSettings]:
    """A finder for each of Caltech's folds, and one for the Serengeti."""
    import_keras()
    from trapline_train.finder.fitting import best_overlaps, fit_head

    photos, (caltech, folds) = read_samples(bench.samples, settings), folded(bench, "caltech")
    fold_of = photos.frames["id"].map(pd.Series(folds, caltech.frames["id"]))
    # The boxed Serengeti photos do not name their sites, so all of them are left out.
    fold_of = fold_of.mask(photos.frames["path"].str.contains("serengeti-boxes"), "serengeti")
    finders, overlaps = {}, {}
    for fold in fold_of.dropna().unique():
        path, held = bench.out / f"finder-{settings.backbone}-{fold}.npz", fold_of.eq(fold)
        if not path.exists():
            head = fit_head(photos.grids, photos.boxes, np.flatnonzero(~held))
            write_heads(path, {settings.backbone: head})
        finders[fold] = replace(settings, weights=str(path))
        head = read_head(finders[fold])
        overlaps[fold] = best_overlaps(head, photos.grids, photos.boxes, np.flatnonzero(held))
    elsewhere = overlaps.pop("serengeti")
    sets = {"Caltech": np.concatenate(list(overlaps.values())), "Serengeti": elsewhere}
    show(
        (f"The finder on {settings.backbone}", "Photos", "Overlap over 0.5", "Over 0.2"),
        [
            (n, str(len(o)), f"{np.mean(o > 0.5):.1%}", f"{np.mean(o > 0.2):.1%}")
            for n, o in sets.items()
        ],
    )
    return finders


@cache
def features_by_fold(bench: Bench, recipe_name: str, name: str, *changes: str) -> Arrays:
    recipe = load_recipe(recipe_name, changes).without_detections()
    dataset, folds = folded(bench, name)
    run, starts = bench.out / "new-cameras", sequence_edges(dataset.frames)[:-1]
    add_frozen_backbone(run, recipe)
    if recipe.names:
        add_names_network(run, recipe.names)
    parts, arrays = folds if name == "caltech" else np.full(len(folds), name), {}
    for part in np.unique(parts):
        finder, held = held_out_finders(bench, recipe.finder)[part], parts == part
        add_finder(run, finder, read_head(finder), None)
        frames = dataset.subset(held).frames
        for key, values in extract(run, recipe.member(), dataset.source, frames, run_here).items():
            rows = held if key.startswith("frame_") else held[starts]
            arrays.setdefault(key, np.zeros((len(rows), *values.shape[1:]), values.dtype))[rows] = (
                values
            )
    return arrays


def _cross_validate(
    dataset: Dataset, folds: np.ndarray, arrays: Arrays, recipe: Recipe
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sequence's loss, whether its top label is right, and whether the flag passes it."""
    truth, starts = dataset.sequence_labels(), sequence_edges(dataset.frames)[:-1]
    chances, passed = np.zeros(truth.shape), np.zeros(len(truth), bool)

    def part(rows: np.ndarray) -> Arrays:
        return {k: v[rows if k.startswith("frame_") else rows[starts]] for k, v in arrays.items()}

    for fold in np.unique(folds):
        held = folds == fold
        rest, own = dataset.subset(~held).without_absent_labels(), part(held)
        captions = describe_labels(rest.labels, recipe.names) if recipe.names else None
        fitted = fit_sequence_model(rest, part(~held), recipe.head, 0, captions=captions)
        cameras = rest.frames.drop_duplicates("sequence")["location"]
        animal, empty = review_thresholds(rest.sequence_labels(), fitted.out_of_fold, cameras)
        manifest = replace(describe_model(rest, recipe), context=fitted.context)
        manifest = replace(manifest, review_below=animal, review_empty_below=empty)
        own["probabilities"], own["unfamiliar"] = fitted.head(Features.from_arrays(own))
        predictions = conclude(manifest, dataset.subset(held).frames, own)
        answers = predictions.sequences.reindex(columns=truth.columns)
        chances[held[starts]] = answers.fillna(UNSEEN_LABEL_PROBABILITY)
        flags = decide(predictions, manifest)["needs_review"].to_numpy()
        passed[held[starts]] = ~flags[sequence_edges(predictions.frames)[:-1]]
    losses = row_losses(truth.to_numpy(), chances)
    return losses, top_is_right(truth.to_numpy(), chances), passed


def _of_seen_species(dataset: Dataset, folds: np.ndarray) -> np.ndarray:
    """Mark the sequences whose species also occurs in another fold."""
    truth, own = dataset.sequence_labels(), folds[sequence_edges(dataset.frames)[:-1]]
    elsewhere = truth.sum() - truth.groupby(own).transform("sum")
    return ((truth > 0) & (elsewhere > 0)).any(axis=1).to_numpy()


def _report(bench: Bench, recipe: str, changes: dict[str, str]) -> None:
    """The first interval is the recipe's own. The others are of the paired difference from it."""
    for name in SETS:
        (dataset, folds), rows, first = folded(bench, name), [], None
        cameras = dataset.frames.drop_duplicates("sequence")["location"].factorize()[0]
        seen = _of_seen_species(dataset, folds)
        for title, change in {f"`{recipe}`": None, **changes}.items():
            settings = load_recipe(recipe, [change] if change else [])
            losses, right, passed = _cross_validate(
                dataset, folds, features_by_fold(bench, recipe, name), settings
            )
            if first is None:
                first, interval = (
                    losses,
                    "{:.3f} to {:.3f}".format(*bootstrap_interval(losses, cameras)),
                )
            else:
                interval = "{:+.3f} to {:+.3f}".format(*bootstrap_interval(losses - first, cameras))
            among = f"{right[passed].mean():.1%}" if passed.any() else ""
            figures = (
                f"{losses.mean():.4f}",
                interval,
                f"{right.mean():.1%}",
                f"{losses[seen].mean():.4f}, {right[seen].mean():.1%}",
                f"{passed.mean():.1%}",
            )
            rows.append((title, *figures, among))
        show((name.title(), *HEADER), rows)


def default(bench: Bench) -> None:
    _report(bench, "default", ABLATIONS)


def fast(bench: Bench) -> None:
    _report(bench, "fast", {})


def accurate(bench: Bench) -> None:
    _report(bench, "accurate", {})


def inceptionv3(bench: Bench) -> None:
    """The published recipe, cut from 48 epochs to what two cores can train for ten folds."""
    for name, epochs in (("serengeti", 2), ("caltech", 1)):
        dataset, folds = folded(bench, name)
        recipe = load_recipe("inceptionv3", [f"training.epochs={epochs}", "finder=false"])
        result = cross_validate(Request(dataset, recipe, bench.out / f"inceptionv3-{name}"), folds)
        truth = result.truth.to_numpy()
        losses = row_losses(truth, result.probabilities)
        cameras = dataset.frames.drop_duplicates("sequence")["location"].factorize()[0]
        interval = "{:.3f} to {:.3f}".format(*bootstrap_interval(losses, cameras))
        right = top_is_right(truth, result.probabilities).mean()
        row = name.title(), str(epochs), f"{losses.mean():.4f}", interval, f"{right:.1%}"
        show(("`inceptionv3`", "Epochs", *HEADER[:3]), [row])


def names_alone(bench: Bench) -> None:
    """A model from each set's labels alone, as `trapline train species.txt` makes it."""
    rows = []
    for name, every in (("serengeti", 1), ("caltech", 9)):
        dataset, _ = folded(bench, name)
        dataset = dataset.subset(dataset.frames["sequence"].factorize()[0] % every == 0)
        species, run = bench.out / f"{name}.txt", bench.out / f"{name}-by-name"
        species.write_text("\n".join(dataset.labels))
        model = Model(run, train_from_names(species, load_recipe("default"), run))
        gather = from_saved_features(model, dataset.source)
        called = predict_frames(model, dataset.frames, gather=gather).sequences.idxmax(axis=1)
        truth = dataset.sequence_labels().reindex(columns=model.manifest.labels, fill_value=0)
        right = truth.to_numpy()[np.arange(len(truth)), truth.columns.get_indexer(called)] > 0
        interval = "{:.1%} to {:.1%}".format(*bootstrap_interval(right))
        shares = f"{right.mean():.1%}", interval, f"{called.eq('empty').mean():.1%}"
        rows.append((name.title(), str(len(right)), *shares))
    show(("From names alone", "Sequences", "Right", "95% interval", "Called empty"), rows)
