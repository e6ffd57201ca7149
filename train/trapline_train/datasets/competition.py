"""A competition's training data: a table of photos, and a table with a column for each label."""

from trapline.data.competition import find_photo_table, is_hakunas, read_frames
from trapline.data.labels import ID_COLUMN, label_name, merge_spellings
from trapline.io.tables import id_heading, read_by_id
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.tables import SEQUENCE_LABELS
from trapline_train.datasets.dataset import COMPETITION, HAKUNA, Dataset
from trapline_train.datasets.source import Source

TRAIN_METADATA, TRAIN_FEATURES = "train_metadata.csv", "train_features.csv"
TRAIN_LABELS = "train_labels.csv"
OWN_FILES = (TRAIN_METADATA, TRAIN_FEATURES, TRAIN_LABELS)


def read_training(source: Source) -> Dataset:
    folder = source.path
    photos, key = find_photo_table(folder, "train"), id_heading(folder / TRAIN_LABELS)
    as_written = read_by_id(folder / TRAIN_LABELS, SEQUENCE_LABELS)
    labels = merge_spellings(as_written)
    frames = read_frames(photos, source.images or folder, source.columns, source.date_order, key)
    codes, sequences = frames["sequence"].factorize()
    rows = labels.index.get_indexer(sequences)
    if (rows < 0).all():
        raise TraplineError(f"No {key} of {photos} is in {TRAIN_LABELS}.")
    if (rows < 0).any():
        log.warning(
            "Left out, as they are not in %s: %s.", TRAIN_LABELS, name_some(sequences[rows < 0])
        )
    if (rows >= 0).sum() < len(labels):
        strays = labels.index.delete(rows[rows >= 0])
        log.warning("Left out, as they are not in %s: %s.", photos.name, name_some(strays))
    targets = labels.to_numpy()[rows[codes]]
    layout = HAKUNA if is_hakunas(key) else COMPETITION
    multi_label = layout == HAKUNA or bool(labels.iloc[rows[rows >= 0]].sum(axis=1).ne(1).any())
    headings = {label_name(name): name for name in as_written} | {ID_COLUMN: key}
    dataset = Dataset(
        folder, layout, frames, tuple(labels), targets, multi_label, headings=headings
    )
    return dataset.subset(rows[codes] >= 0)
