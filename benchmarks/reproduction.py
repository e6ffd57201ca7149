"""The published InceptionV3 recipe at its full 48 epochs, beside the default, on one Caltech fold.

Both get the boxes that people drew as their detections. It needs a GPU, or many hours.
"""

from dataclasses import replace

import pandas as pd

from benchmarks.measure import Bench, show
from benchmarks.new_cameras import folded
from trapline.data.frames import Box
from trapline.models.model import Model
from trapline.prediction.pipeline import predict_frames
from trapline.prediction.template import UNSEEN_LABEL_PROBABILITY
from trapline_train.datasets.dataset import Dataset
from trapline_train.evaluation.metrics import bootstrap_interval, row_losses, top_is_right
from trapline_train.finder.boxed_photos import drawn_edges
from trapline_train.recipes.recipe import load_recipe
from trapline_train.runs.request import Request
from trapline_train.runs.training import train

HELD_OUT_FOLD = "1"


def use_drawn_boxes_as_detections(dataset: Dataset) -> Dataset:
    """Give every image a detector record, which is empty where no box was drawn."""
    records: list[tuple[Box, ...]] = [()] * len(dataset.frames)
    for row, boxes_xyxy in drawn_edges(dataset).items():
        records[row] = tuple(
            Box(x, y, right - x, bottom - y) for x, y, right, bottom in boxes_xyxy.tolist()
        )
    frames = dataset.frames.assign(boxes=pd.Series(records, dtype=object))
    return replace(dataset, frames=frames, drawn_boxes=None)


def score_recipe(bench: Bench, recipe_name: str, *overrides: str) -> tuple[str, ...]:
    """Train without the fold's cameras, and return the table row of the scores at them."""
    dataset, folds = folded(bench, "caltech")
    dataset = use_drawn_boxes_as_detections(dataset)
    test = dataset.subset(folds == HELD_OUT_FOLD)
    cameras = test.frames.drop_duplicates("sequence")["location"]
    run_directory = bench.out / f"reproduction-{recipe_name}"
    recipe = load_recipe(recipe_name, overrides)
    request = Request(dataset, recipe, run_directory, holdout_locations=tuple(cameras.unique()))
    predictions = predict_frames(Model(run_directory, train(request)), test.frames).sequences
    y_true = test.sequence_labels()
    predictions = predictions.reindex(columns=y_true.columns, fill_value=UNSEEN_LABEL_PROBABILITY)
    predictions.to_csv(bench.out / f"reproduction-{recipe_name}.csv")
    losses = row_losses(y_true.to_numpy(), predictions.to_numpy())
    interval = "{:.3f} to {:.3f}".format(*bootstrap_interval(losses, cameras.factorize()[0]))
    accuracy = top_is_right(y_true.to_numpy(), predictions.to_numpy()).mean()
    test_size = f"{len(y_true)} at {cameras.nunique()} cameras"
    return f"`{recipe_name}`", test_size, f"{losses.mean():.4f}", interval, f"{accuracy:.1%}"


def compare_reproduction(bench: Bench) -> None:
    header = (f"Caltech, fold {HELD_OUT_FOLD}", "Images", "AggLogLoss", "95% interval", "Accuracy")
    show(header, [score_recipe(bench, recipe_name) for recipe_name in ("inceptionv3", "default")])
