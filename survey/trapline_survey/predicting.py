"""Showing a folder of photos from the field to a model."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from trapline.data.detections import find_detections
from trapline.data.frames import under
from trapline.data.time_faults import count_time_faults
from trapline.models.model import Model
from trapline.prediction.pipeline import Predictions, predict_frames
from trapline.prediction.work import Runner, is_usable, require_photos, run_here
from trapline.system.console import log
from trapline_schema.errors import TraplineError
from trapline_survey.cards import CLOCK_COLUMNS, read_photos
from trapline_survey.clock_jumps import mask_doubtful_times
from trapline_survey.clocks import mark_doubtful_times, shift_clocks
from trapline_survey.decisions.placing import Placer
from trapline_survey.decisions.relinking import (
    apply_links,
    find_links,
    report_conflicting_decisions,
)
from trapline_survey.decisions.table_edits import take_in_table
from trapline_survey.detector_boxes import attach_survey_detections, restore_video_boxes
from trapline_survey.duplicates import attach_original_rows
from trapline_survey.ecology.deployments import read_deployments
from trapline_survey.ecology.stations import cards_of, list_directory_names, require_a_match
from trapline_survey.files import FILE_COLUMNS, has_content_hashes
from trapline_survey.folder import (
    DEPLOYMENTS,
    SNAPSHOT,
    SURVEY_RECORD,
    Record,
    is_survey,
    read_record,
    write_record,
)
from trapline_survey.learning.looks import describe_looks
from trapline_survey.opening import bring_up_to_date
from trapline_survey.people import find_people, with_people
from trapline_survey.person_evidence import attach_model_evidence, attach_screening
from trapline_survey.photo_labels import boxes_table, label_photos, one_row_per_file, photos_table
from trapline_survey.saved_work import digest_of_job, migrate_saved_results, predict_and_save
from trapline_survey.settings import Settings
from trapline_survey.snapshot import Snapshot, require_snapshot, write_snapshot
from trapline_survey.survey import Survey, conclude_survey
from trapline_train.datasets import camtrap_dp
from trapline_train.datasets.clips import with_clip_frames
from trapline_train.storage.locks import check_claim, locked
from trapline_train.storage.saved_results import may_come_back
from trapline_train.storage.stored_models import open_model

# Another folder is taken for the survey's own if it has this share of the survey's photos.
_SHARE_OF_THE_SAME_CARDS = 0.9


@contextmanager
def predicted(
    source: Path,
    cards: Path,
    out: Path | None,
    changes: Mapping[str, Any],
    runner: Runner = run_here,
) -> Iterator[Survey]:
    """Label the photos, and hold `out` while the caller writes the results there.

    `changes` are to the survey's `Settings`. Those that are None leave them as they were.
    """
    if not (folder := cards.resolve()).is_dir():
        raise TraplineError(f"{folder} is not a folder.")
    with ExitStack() as held:
        model, before = held.enter_context(open_model(source)), None
        was_a_survey = out is not None and is_survey(out)
        if out and was_a_survey:
            held.enter_context(locked(out))
            before = bring_up_to_date(out)
        elif out:
            check_claim(out / SURVEY_RECORD, {})
        known = (
            before.photos.filter(["file_name", "datetime", "status", *FILE_COLUMNS])
            if before
            else None
        )
        earlier, duplicates = (before.deployments, before.duplicates) if before else (None, None)
        usual = read_record(out).settings if out and was_a_survey else Settings()
        settings = usual.changed(changes)
        last_job = before.made_from if before else ""
        del before
        frames, media, duplicates = read_photos(folder, settings, known, duplicates)
        remembered = usual.clock_offsets.keys() - dict(changes.get("clock_offsets") or {})
        frames = shift_clocks(frames, settings.clock_offsets, remembered)
        settings, deployments = _deployments(settings, folder, out, frames, media, earlier)
        if changes.get("columns") and not settings.deployments:
            raise TraplineError("--column names a heading of --deployments, which is not given.")
        if media is None:  # A package's times are curated, and its deployments bound them.
            frames = mark_doubtful_times(frames, settings, usual.trusted_clocks, deployments)
        elif settings.trusted_clocks:
            raise TraplineError("--trust-clock does not apply to a package, whose times are used.")
        frames = frames.drop(columns=CLOCK_COLUMNS)
        boxes = _find_detections_file(settings, changes) or find_detections(folder)
        frames = attach_survey_detections(frames, boxes, _list_copies(folder, frames, duplicates))
        frames = with_clip_frames(frames).reset_index(drop=True)
        if out:
            if not was_a_survey:
                require_photos(frames)  # before anything is made
                held.enter_context(locked(out))
            record = _claim(out, folder, settings, frames, known)
            if known is not None and not has_content_hashes(known):
                migrate_saved_results(out, model, frames, known)
            snapshot = _current_snapshot(source, model, frames, runner, out, record, last_job)
        else:
            snapshot = snapshot_of(source, model, folder, predict_frames(model, frames, runner))
        snapshot = replace(
            attach_screening(snapshot, frames, model.manifest),
            media=media,
            deployments=deployments,
            settings=settings,
            duplicates=attach_original_rows(duplicates, snapshot.photos),
            review_thresholds=(model.manifest.review_below, model.manifest.review_empty_below),
        )
        del frames  # For a million photos, this and `known` are half of the memory.
        if out:
            snapshot = replace(snapshot, links=find_links(out, known, snapshot))
            del known
            report_conflicting_decisions(out, snapshot)
            write_snapshot(out / SNAPSHOT, snapshot)
            apply_links(out, snapshot)
            take_in_table(out, snapshot)  # It may have been edited while the model worked.
        survey = conclude_survey(snapshot, out)
        del snapshot
        yield survey


def _current_snapshot(
    source: Path,
    model: Model,
    frames: pd.DataFrame,
    runner: Runner,
    out: Path,
    record: Record,
    last_job: str,
) -> Snapshot:
    """The stored one if the model and the photos are as they were, and else a new one."""
    folder = Path(record.folder)
    if (job := digest_of_job(model, folder, frames)) == last_job:
        log.info("Predicting: %d photos were done before, 0 are new.", len(frames))
        return replace(require_snapshot(out / SNAPSHOT), model_name=source.resolve().name)
    predictions = predict_and_save(model, frames, runner, out, record)
    is_final = not may_come_back(pd.unique(predictions.statuses)).any()
    return replace(
        snapshot_of(source, model, folder, predictions), made_from=job if is_final else ""
    )


def _list_copies(
    directory: Path, frames: pd.DataFrame, duplicates: pd.DataFrame | None
) -> pd.DataFrame | None:
    if duplicates is None:
        return None
    names, rows = (
        duplicates["file_name"],
        pd.Index(frames["id"]).get_indexer(duplicates["original"]),
    )
    return pd.DataFrame({"id": names, "path": under(directory, names), "row": rows})


def _find_detections_file(settings: Settings, changes: Mapping[str, Any]) -> Path | None:
    """Return the configured file, or None while a remembered one is absent."""
    if not settings.detections:
        return None
    if changes.get("detections") or Path(settings.detections).exists():
        return Path(settings.detections)
    log.warning("%s is gone, so its boxes are not used until it is back.", settings.detections)
    return None


def _deployments(
    settings: Settings,
    folder: Path,
    out: Path | None,
    frames: pd.DataFrame,
    media: pd.DataFrame | None,
    earlier: pd.DataFrame | None,
) -> tuple[Settings, pd.DataFrame | None]:
    """Read the user's or the package's table now, so that a fault does not cost a long run."""
    path = Path(settings.deployments).resolve() if settings.deployments else None
    if out and path == (out / DEPLOYMENTS).resolve():  # The survey's own is read anyway.
        path = None
    settings = replace(settings, deployments=str(path) if path else None)
    if path and not path.exists() and earlier is not None:
        log.warning("%s is gone, so its deployments are used as they were last read.", path)
        return settings, earlier
    if not path and media is not None:
        with suppress(TraplineError):  # A package of media alone has its effort estimated.
            path = camtrap_dp.resource(folder, "deployments")
    if not path:
        return settings, None
    photos = frames.rename(columns={"id": "file_name", "location": "camera", "time": "datetime"})
    cards = cards_of(photos, media is not None)
    times = mask_doubtful_times(frames)
    directory_names = list_directory_names(cards)
    table = read_deployments(path, times, settings.date_order, settings.columns, directory_names)
    require_a_match(path, table, cards)
    return settings, table


def _claim(
    out: Path, folder: Path, settings: Settings, frames: pd.DataFrame, known: pd.DataFrame | None
) -> Record:
    """Record where the photos are now. Cards may move, but other cards are another survey."""
    record = read_record(out) if is_survey(out) else Record(str(folder))
    if known is not None and record.folder != str(folder):
        photos = frames.rename(columns={"id": "file_name"})
        is_found = known.index.isin(Placer(photos).place(known).index)
        is_found |= known["picture"].isin(photos["picture"]) & known["picture"].ne(0)
        share, is_gone = is_found.mean(), not Path(record.folder).exists()
        if share < _SHARE_OF_THE_SAME_CARDS and not (share and is_gone):
            raise TraplineError(
                f"{out} holds the results of another folder, {record.folder}, and {folder} has "
                f"only {share:.0%} of its photos. Name another output folder."
            )
        log.info("The photos have moved from %s to %s.", record.folder, folder)
    write_record(out, record := replace(record, folder=str(folder), settings=settings))
    return record


def snapshot_of(source: Path, model: Model, folder: Path, predictions: Predictions) -> Snapshot:
    predictions = restore_video_boxes(predictions)
    frames, manifest = predictions.frames, model.manifest
    for fault, count in count_time_faults(frames[is_usable(predictions.statuses)]).items():
        log.warning(
            "%d photos have %s. Each is an event of its own, and is up for review.", count, fault
        )
    people = find_people(frames)
    calls = label_photos(predictions, manifest, people)
    rows, found = one_row_per_file(predictions, calls), predictions.found
    names = frames["id"].where(frames["position"].eq(0)).ffill()
    files = frames.assign(id=names).take(rows).reset_index(drop=True)
    snapshot = Snapshot(
        folder,
        source.resolve().name,
        list(manifest.unnameable_labels()),
        photos_table(folder, files, predictions.statuses[rows], calls.take(rows).reset_index()),
        boxes_table(files, None if found is None else found[rows]),
        with_people(predictions, people).reset_index(drop=True),
        looks=describe_looks(model, predictions.features) if predictions.features else None,
    )
    return attach_model_evidence(snapshot, predictions)
