"""Training throughput on full-size images: the `inceptionv3` recipe beside `model.fit`.

Both train the same network in mixed precision with the same augmentation. The first epoch
includes compilation and is not timed.
"""

import logging
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.measure import Bench, call, show

IMAGE_COUNT, EPOCH_COUNT, LABELS = 3840, 3, ("a", "b")


def _print_rate(epoch_end_times: list[float], image_count: int, other_seconds: float = 0) -> None:
    epoch_seconds = median(end - start for start, end in pairwise(epoch_end_times))
    print("\n", image_count / (epoch_seconds + other_seconds))


def train_with_fit(data_directory: str) -> None:
    import keras
    import numpy as np
    import pandas as pd

    from trapline.system.hardware import cpu_count
    from trapline_train.finetuning.augmentation import image_data_generator
    from trapline_train.finetuning.network import build_classifier, build_trunk, loss_function
    from trapline_train.recipes.recipe import load_recipe

    recipe = load_recipe("inceptionv3")
    table = pd.read_csv(Path(data_directory, "test_metadata.csv"))
    table["class"] = np.resize(LABELS, len(table))
    batches = image_data_generator(recipe.training.augmentation).flow_from_dataframe(
        table, data_directory, "file_name", target_size=(recipe.view.height, recipe.view.width)
    )
    batches.workers = cpu_count()
    keras.config.set_dtype_policy("mixed_float16")
    model = build_classifier(build_trunk(recipe), 0, np.full(2, 0.5), multi_label=False)
    model.compile(keras.optimizers.SGD(0.005, momentum=0.9), loss_function(multi_label=False))
    end_times = []
    timer = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: end_times.append(time.monotonic())
    )
    model.fit(batches, epochs=EPOCH_COUNT - 1, callbacks=[timer], verbose=0)
    _print_rate(end_times, len(table))


def train_with_trapline(data_directory: str) -> None:
    """An epoch's time includes validation, checkpoints and a 48th of the one-off cropping."""
    import numpy as np

    from trapline.data.competition import read_frames
    from trapline.prediction.work import run_here
    from trapline.system.console import log
    from trapline_train.datasets.dataset import Dataset
    from trapline_train.datasets.splits import split_for_validation
    from trapline_train.finetuning.loop import FineTuning, fine_tune
    from trapline_train.finetuning.tiles import Cache
    from trapline_train.recipes.recipe import load_recipe
    from trapline_train.storage.run_folder import SCRATCH

    directory = Path(data_directory)
    recipe = load_recipe("inceptionv3", [f"training.epochs={EPOCH_COUNT}"])
    frames = read_frames(directory / "test_metadata.csv", directory)
    targets = np.eye(2, dtype=np.uint8)[frames["sequence"].factorize()[0] % 2]
    dataset = Dataset(directory, "benchmark", frames, LABELS, targets, multi_label=False)
    split = split_for_validation(dataset, 0, None)
    (directory / "run" / SCRATCH).mkdir(parents=True)
    crops = Cache(directory / "crops.bin", recipe.view)
    started = time.monotonic()
    crops.fill(frames, run_here)
    cropping_seconds = (time.monotonic() - started) / load_recipe("inceptionv3").training.epochs
    end_times = []
    log.setLevel(logging.INFO)
    log.addFilter(
        lambda record: record.msg.startswith("Epoch") and end_times.append(time.monotonic())
    )
    fine_tune(FineTuning(dataset, split, crops, recipe, 0, directory / "run"))
    _print_rate(end_times, int(split.training.sum()), cropping_seconds)


def time_gpu_training(bench: Bench) -> None:
    stock, ours = (
        float(call(f"gpu_training:{name}", bench.repeated_photos(IMAGE_COUNT)).output.split()[-1])
        for name in ("train_with_fit", "train_with_trapline")
    )
    row = (f"{stock:.0f}", f"{ours:.0f}", f"{ours / stock:.2f}x")
    show(("Images/s: `flow_from_dataframe` with `fit`", "`inceptionv3`", "Ratio"), [row])
