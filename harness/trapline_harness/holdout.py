"""Turning part of a labelled data set into a folder like the scoring server's."""

import filecmp
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from trapline.data import coco, competition
from trapline.data.detections import find_detections
from trapline.data.labels import ID_COLUMN, label_columns
from trapline.io.files import atomic_path, locate, write_json
from trapline.io.tables import column_key, write_table
from trapline.system.console import log
from trapline_schema.errors import TraplineError
from trapline_train.datasets.coco import IWILDCAM_DETECTIONS
from trapline_train.datasets.copies import Pictures
from trapline_train.datasets.dataset import COMPETITION, Dataset, frames_digest
from trapline_train.datasets.detection_files import detection_record, write_detections
from trapline_train.datasets.source import Source
from trapline_train.storage.locks import claimed
from trapline_train.storage.scratch import scratch_folder

DATA, LABELS, ID_MAP, PRIORS = "data", "test_labels.csv", "id_map.csv", "priors.csv"
RECORD, FORMAT_VERSION = "holdout.json", 1


def has_organizer_detections(source: Source) -> bool:
    """Whether the data's detections are iWildCam's own file, which its test set also has."""
    directory = source.path if source.path.is_dir() else source.path.parent
    path = source.detections or find_detections(directory)
    return path is not None and path.name.lower().startswith("iwildcam")


def hold_out(
    dataset: Dataset,
    seasons: tuple[str, ...],
    locations: tuple[str, ...],
    out: Path,
    limit: int | None = None,
    with_detections: bool = False,
) -> Dataset:
    """Write `out`/data and, beside it, all that would give the answers away."""
    held = dataset.held_out(seasons, locations)
    priors = dataset.subset(~held).priors()
    test = dataset.subset(held)
    codes, sequences = test.frames["sequence"].factorize()
    numbers = np.random.default_rng(0).permutation(len(sequences))[codes]
    chosen = numbers < (limit or len(sequences))
    test, numbers = test.subset(chosen), numbers[chosen]
    identity = {
        "data": str(dataset.source),
        "photos": frames_digest(test.frames),
        "labels": dataset.labels,
        "locations_by_season": test.locations_by_season(),
    }
    if not any(locate(path).is_file() for path in test.frames["path"]):
        first = test.frames["path"][0]
        raise TraplineError(f"None of the held-out photos is there; the first is {first}.")
    Pictures(dataset.frames).warn_of_copies(held)
    with claimed(out / RECORD, identity, FORMAT_VERSION):
        _write(test, _anonymous_names(test.frames, numbers), priors, out, with_detections)
    return test


def _update_detections(path: Path, test: Dataset, names: pd.DataFrame, is_included: bool) -> None:
    """Write or remove the detections file. One that this holdout did not write is kept."""

    def write_records(target: Path) -> None:
        rows = zip(names["id"], names["file_name"], test.frames["boxes"], strict=True)
        records = ({"id": id, **detection_record(file, boxes)} for id, file, boxes in sorted(rows))
        write_detections(target, records)

    if path.exists():
        with scratch_folder("trapline-holdout-") as scratch:
            write_records(expected := scratch / path.name)
            is_own_output = filecmp.cmp(expected, path, shallow=False)
        if not is_own_output:
            message = f"{path} was added or edited after `holdout` ran"
            if is_included:
                raise TraplineError(f"{message}, so it is not replaced. Move it away first.")
            log.warning("%s, so it is kept, and a zip will use it.", message)
        elif not is_included:
            path.unlink()
    elif is_included and test.frames["boxes"].notna().any():
        write_records(path)


def _write(
    test: Dataset, names: pd.DataFrame, priors: np.ndarray, out: Path, with_detections: bool
) -> None:
    per_image = not (test.multi_label or test.layout == COMPETITION)
    _link_photos(
        test.frames["path"], out / DATA / ("test" if per_image else ""), names["file_name"]
    )
    detections = out / DATA / (IWILDCAM_DETECTIONS if per_image else "detections.json")
    _update_detections(detections, test, names, with_detections)
    truth, columns = (_iwildcam if per_image else _probabilities)(test, names, out / DATA)
    write_table(out / ID_MAP, names.sort_values("id"))
    write_table(out / PRIORS, pd.DataFrame({"label": columns, "prior": priors}))
    write_table(out / LABELS, truth)


def _anonymous_names(frames: pd.DataFrame, numbers: np.ndarray) -> pd.DataFrame:
    sequences = "seq" + pd.Series(numbers).astype("str").str.zfill(7)
    ids = sequences + "_" + sequences.groupby(numbers).cumcount().astype("str").str.zfill(4)
    return pd.DataFrame(
        {
            "id": ids,
            "seq_id": sequences,
            "file_name": ids + [Path(path).suffix for path in frames["path"]],
            "original_id": frames["id"],
            "original_seq_id": frames["sequence"],
            "location": frames["location"],
            "season": frames["season"],
        }
    )


def _link_photos(sources: pd.Series, folder: Path, names: pd.Series) -> None:
    """Put the photos in `folder`, as hard links: they take no room, and work in a container."""
    folder.mkdir(parents=True, exist_ok=True)
    unlinked = []
    for path, name in zip(sources, names, strict=True):
        source, target = locate(path), folder / name
        if target.exists() and not (source.is_file() and filecmp.cmp(source, target)):
            target.unlink()  # The photo has been replaced or removed since.
        if source.is_file() and not target.exists():
            try:
                os.link(source.resolve(), target)
            except OSError:
                unlinked.append((source, target))
    if unlinked:
        size = sum(source.stat().st_size for source, _ in unlinked)
        advice = "Put --out on the photos' disk, or take a sample with --limit."
        if size > shutil.disk_usage(folder).free:
            raise TraplineError(f"The photos cannot be linked, and a copy would not fit. {advice}")
        log.warning("The photos cannot be linked, so %.2f GB is copied. %s", size / 1e9, advice)
        for source, target in unlinked:
            with atomic_path(target) as draft:
                shutil.copyfile(source, draft)
                os.utime(draft, ns=(source.stat().st_atime_ns, source.stat().st_mtime_ns))


def _camera_numbers(frames: pd.DataFrame) -> pd.Series:
    numbers = frames["location"].mask(frames["location"].eq("")).factorize()[0]
    return pd.Series(numbers).astype(object).replace(-1, None)


def _probabilities(
    test: Dataset, names: pd.DataFrame, data: Path
) -> tuple[pd.DataFrame, list[str]]:
    photos = names[["file_name", "seq_id"]].assign(datetime=test.frames["time"])
    key, columns, table = ID_COLUMN, label_columns(test.labels), competition.TEST_METADATA
    if test.layout == COMPETITION:  # Its test set names the cameras, and has its own headings.
        key, table = test.headings[ID_COLUMN], competition.TEST_FEATURES
        columns = [test.headings.get(label, label) for label in test.labels]
        photos = photos.assign(site=_camera_numbers(test.frames)).dropna(axis=1, how="all")
        file = "photo_path" if column_key(key) == "filepath" else "filepath"
        photos = photos.rename(columns={"file_name": file, "seq_id": key})
    write_table(data / table, photos.sort_values(photos.columns[0]))
    truth = test.sequence_labels().set_axis(pd.Index(names["seq_id"].unique(), name=key))
    truth = truth.sort_index().set_axis(columns, axis=1)
    write_table(data / competition.TEMPLATE, (truth * 0.0).reset_index())
    return truth.reset_index(), list(test.labels)


def _iwildcam(test: Dataset, names: pd.DataFrame, data: Path) -> tuple[pd.DataFrame, list[str]]:
    category_ids = test.category_ids
    if not (category_ids and all(id.isdigit() for id in category_ids.values())):
        category_ids = {label: str(number) for number, label in enumerate(test.labels)}
    images = names[["id", "file_name", "seq_id"]].assign(
        location=_camera_numbers(test.frames),
        datetime=test.frames["time"].dt.strftime("%Y-%m-%d %H:%M:%S.000").astype(object),
        frame_num=names.groupby("seq_id").cumcount() + 1,
    )
    document = {
        "images": images.where(images.notna(), None).sort_values("id").to_dict("records"),
        "categories": [{"id": int(id), "name": name} for name, id in category_ids.items()],
    }
    write_json(data / coco.IWILDCAM_TEST, document)
    columns = [category_ids[label] for label in test.labels]
    categories = np.array(columns)[test.targets.argmax(axis=1)]
    truth = pd.DataFrame({"Id": names["id"], "Category": categories}).sort_values("Id")
    write_table(data / coco.IWILDCAM_TEMPLATE, truth.assign(Category=0))
    return truth, columns
