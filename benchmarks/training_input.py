"""Augmented batches from full-size photos, on one core."""

import time
from pathlib import Path

from benchmarks.measure import Bench, call, show


def stock(recipe_name: str, data: str) -> None:
    import pandas as pd

    from trapline_train.finetuning.augmentation import image_data_generator
    from trapline_train.recipes.recipe import load_recipe

    recipe, table = load_recipe(recipe_name), pd.read_csv(Path(data, "test_metadata.csv"))
    batches = image_data_generator(recipe.training.augmentation).flow_from_dataframe(
        table,
        data,
        "file_name",
        target_size=(recipe.view.height, recipe.view.width),
        class_mode=None,
    )
    started = time.process_time()
    count = sum(len(batches[at]) for at in range(len(batches)))
    print("\n", count / (time.process_time() - started))


def ours(recipe_name: str, data: str) -> None:
    """Over all of the recipe's epochs, with the cropping that comes before them."""
    import numpy as np

    from trapline.data.competition import read_frames
    from trapline.prediction.work import run_here
    from trapline_train.finetuning.augmentation import image_data_generator
    from trapline_train.finetuning.batches import Feed
    from trapline_train.finetuning.order import Order
    from trapline_train.finetuning.tiles import Cache, Originals
    from trapline_train.recipes.recipe import load_recipe

    recipe, frames = (
        load_recipe(recipe_name),
        read_frames(Path(data, "test_metadata.csv"), Path(data)),
    )
    image_data_generator(recipe.training.augmentation)  # so that no import is timed
    started, tiles = time.process_time(), Originals(frames, recipe.view)
    if recipe.training.epochs > 1:
        tiles = Cache(Path(data, "crops.bin"), recipe.view)
        tiles.fill(frames, run_here)
    feed = Feed(tiles, np.ones((len(frames), 1), np.uint8), recipe, seed=0)
    count, first = 0, 0.0
    for update, _ in feed(Order(frames, np.arange(len(frames)), recipe.training, 0).updates()):
        count += len(update.rows)
        first = first or (count >= len(frames)) * count / (time.process_time() - started)
    print("\n", first, count / (time.process_time() - started))


def training_input(bench: Bench) -> None:
    rows = []
    for recipe in ("inceptionv3", "efficientnet-b3"):
        data = bench.repeated_photos(bench.photos // 5)
        usual = float(call("training_input:stock", recipe, data).output.split()[-1])
        rates = call("training_input:ours", recipe, data, TRAPLINE_THREADS="1").output.split()[-2:]
        cells = (f"{float(rate):.0f} ({float(rate) / usual:.1f}x)" for rate in rates)
        rows.append((f"`{recipe}`", f"{usual:.0f}", *cells))
    show(("Images/s per core", "flow_from_dataframe", "First epoch", "All epochs"), rows)
