"""The usual ways to score a folder with a Keras network."""

from pathlib import Path
from typing import Any

import keras
import pandas as pd
from keras.src.legacy.preprocessing.image import ImageDataGenerator  # Needs no TensorFlow.

from trapline.system.hardware import cpu_count

BATCH, SIDE = 32, 299


def stock_loop(network: str, data: str, out: str) -> None:
    table = pd.read_csv(Path(data, "test_metadata.csv"))
    batches = ImageDataGenerator(dtype="uint8").flow_from_dataframe(
        table,
        data,
        "file_name",
        target_size=(SIDE, SIDE),
        class_mode=None,
        batch_size=BATCH,
        shuffle=False,
    )
    batches.workers = cpu_count()
    _predict(network, batches, table, out)


def tf_data(network: str, data: str, out: str) -> None:
    """Parallel, prefetched, decoding at reduced scale, in batches that stay in the cache."""
    import tensorflow as tf

    def load(path: Any) -> Any:
        contents = tf.io.read_file(path)
        short_side = tf.reduce_min(tf.io.extract_jpeg_shape(contents)[:2])
        halvings = tf.reduce_sum(tf.cast(short_side >= tf.constant([2, 4, 8]) * SIDE, tf.int32))
        decoders = [lambda r=r: tf.io.decode_jpeg(contents, 3, ratio=r) for r in (1, 2, 4, 8)]
        return tf.cast(tf.image.resize(tf.switch_case(halvings, decoders), (SIDE, SIDE)), tf.uint8)

    table = pd.read_csv(Path(data, "test_metadata.csv"))
    paths = tf.data.Dataset.from_tensor_slices([f"{data}/{name}" for name in table["file_name"]])
    _predict(network, paths.map(load, tf.data.AUTOTUNE).batch(8).prefetch(2), table, out)


def _predict(network: str, batches: Any, table: pd.DataFrame, out: str) -> None:
    chances = keras.saving.load_model(network).predict(batches, verbose=0)
    pd.DataFrame(chances).groupby(table["seq_id"]).mean().to_csv(out)
