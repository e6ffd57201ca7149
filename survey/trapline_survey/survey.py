"""A survey's results: what the model found, under what people decided."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from trapline.data.labels import EMPTY, UNKNOWN
from trapline.io.clips import are_clips
from trapline.prediction.labelling import join_reasons
from trapline.prediction.pipeline import MARGIN
from trapline.system.console import log
from trapline_schema.errors import name_some
from trapline_survey.decisions.cells import write_labels
from trapline_survey.decisions.importing import read_suggestions
from trapline_survey.decisions.ledger import (
    DATETIME,
    SHOWS_PERSON,
    Decided,
    Ledger,
    apply_corrected_times,
    nothing_decided,
)
from trapline_survey.decisions.revisions import encode_revisions
from trapline_survey.ecology.answers import Answers, find_answers
from trapline_survey.ecology.deployments import read_deployments
from trapline_survey.ecology.events import find_events
from trapline_survey.ecology.stations import Deployed, cards_of, deploy
from trapline_survey.folder import DEPLOYMENTS
from trapline_survey.ids import make_ids
from trapline_survey.learning.audit import Estimate
from trapline_survey.learning.guesses import Guesses, guess
from trapline_survey.person_flags import PersonStatus, assess_people
from trapline_survey.photo_labels import SHARE_OF_A_RULE
from trapline_survey.sightings import find_sightings
from trapline_survey.snapshot import Snapshot


@dataclass(frozen=True)
class Survey:
    """`images` is in the order of the snapshot's photos, and `sequences` of its bursts.

    `sightings` are as `find_sightings` gives them, each with its `event_id`. `last_action_id` is
    that of the log from which the results were computed.
    """

    snapshot: Snapshot
    images: pd.DataFrame
    sequences: pd.DataFrame
    sightings: pd.DataFrame
    events: pd.DataFrame
    estimate: Estimate | None
    answers: Answers
    people: PersonStatus
    last_action_id: int


def conclude_survey(snapshot: Snapshot, folder: Path | None) -> Survey:
    """The results, with the decisions that are stored in the survey's `folder` if it has one."""
    decided = _read_decisions(snapshot, folder) if folder else nothing_decided(snapshot)
    decided = apply_corrected_times(decided)
    snapshot = decided.snapshot
    guesses = guess(decided, read_suggestions(folder) if folder else None)
    sightings = find_sightings(decided, guesses)
    cards = cards_of(snapshot.photos, snapshot.media is not None)
    deployed = _deploy(snapshot, cards, folder)
    people = assess_people(folder, decided, guesses)
    images = _images_table(decided, guesses, sightings, deployed.stations_of_photos, people)
    photos = snapshot.photos.assign(station=images["station"], needs_review=images["needs_review"])
    event_gap = snapshot.settings.event_gap
    events, sightings["event_id"] = find_events(photos, sightings, event_gap, snapshot.media)
    images["event_id"] = sightings["event_id"][~sightings.index.duplicated()]
    images["revision"] = encode_revisions(images, decided)
    sequences = _sequences_table(decided, guesses, images)
    answers = find_answers(deployed, cards["time"], sightings, events, snapshot.settings.occasion)
    snapshot = replace(snapshot, looks=None)  # Nothing needs them now, and they are large.
    return Survey(
        snapshot,
        images,
        sequences,
        sightings,
        events,
        guesses.estimate,
        answers,
        people,
        decided.last_action_id,
    )


def _read_decisions(snapshot: Snapshot, folder: Path) -> Decided:
    ledger = Ledger(folder, snapshot)
    if ledger.astray:
        names = name_some(sorted(ledger.astray))
        log.warning(
            "These photos are gone, and their decisions are kept for their return: %s.", names
        )
    return ledger.decided


def _deploy(snapshot: Snapshot, cards: pd.DataFrame, folder: Path | None) -> Deployed:
    own = None
    if folder and (folder / DEPLOYMENTS).exists():
        own = read_deployments(folder / DEPLOYMENTS, cards["time"], snapshot.settings.date_order)
    return deploy(cards, snapshot.deployments, own)


def _time_sources(snapshot: Snapshot) -> pd.Series:
    photos = snapshot.photos
    if "time_source" in photos:
        return photos["time_source"]
    cases = [photos["datetime"].isna(), np.full(len(photos), snapshot.media is not None)]
    cases += [~are_clips(photos["file_name"]), photos["taken"].notna()]
    names = pd.array(["", "table", "EXIF", "container", "file date"], "str")
    return pd.Series(names.take(np.select(cases, range(len(cases)), len(cases))))


def _images_table(
    decided: Decided,
    guesses: Guesses,
    sightings: pd.DataFrame,
    stations: pd.Series,
    people: PersonStatus,
) -> pd.DataFrame:
    snapshot, checked = decided.snapshot, decided.checked
    photos, bursts, is_further = snapshot.photos, snapshot.bursts, sightings.index.duplicated()
    main = sightings[~is_further].reindex(photos.index)
    doubts = join_reasons(guesses.photos["doubts"], photos["time_fault"])
    doubts = doubts.where(snapshot.usable & ~checked, "")
    doubts = doubts.mask(checked & main["label"].eq(UNKNOWN), "a person was unsure")
    turns = pd.Series(np.arange(len(guesses.queue)) + 1, guesses.queue, "Int64")
    columns = {
        "file_name": photos["file_name"],
        "camera": photos["camera"],
        "seq_id": make_ids("burst", snapshot.firsts["file_name"].tolist())[bursts],
        "event_id": "",
        "datetime": photos["datetime"],
        "status": photos["status"],
        "label": main["label"],
        "confidence": main["confidence"],
        "needs_review": doubts.ne("") | ~(snapshot.usable | checked),
        "reason": join_reasons(photos["damage"], doubts),
        "checked": checked,
        "review_order": turns.reindex(bursts)
        .set_axis(photos.index)
        .where(snapshot.usable & ~checked),
        "random_sample": np.isin(bursts, guesses.pending_sample) & snapshot.usable & ~checked,
        "count": main["count"].astype("Int64"),
        "model_label": guesses.photos["model_label"].where(checked, main["label"]),
        "other_labels": _as_cells(sightings[is_further]).reindex(photos.index, fill_value=""),
        "note": decided.column("note"),
        "checked_by": decided.get_authors(),
        "checked_at": decided.column("made_at").where(checked, ""),
        "count_from": main["count_from"],
        "station": stations,
        "time_from": _time_sources(snapshot).mask(decided.get_field(DATETIME).ne(""), "edit"),
        SHOWS_PERSON: people.format_cells(),
    }
    return pd.DataFrame(
        columns | {name: decided.get_field(name) for name in decided.user_field_names}
    )


def _as_cells(further: pd.DataFrame) -> pd.Series:
    """Each photo's further labels as one text, with the counts that a person gave."""
    by_row: dict[int, dict[str, int | None]] = {}
    counts = further["count"].where(further["count_from"].eq("person"), 0)
    for row, label, count in zip(further.index, further["label"], counts, strict=True):
        by_row.setdefault(row, {})[label] = count
    return pd.Series({row: write_labels(labels) for row, labels in by_row.items()}, dtype="str")


def _sequences_table(decided: Decided, guesses: Guesses, images: pd.DataFrame) -> pd.DataFrame:
    """Each burst's probabilities: 1 for what a person saw, and else agreeing with its photos."""
    ids = pd.Index(images["seq_id"].take(decided.snapshot.edges[:-1]))
    table = agreeing_with(images, pd.DataFrame(guesses.chances, ids, guesses.labels))
    present, chances = decided.present(table.columns), table.to_numpy(copy=True)
    if EMPTY in table:
        empty = table.columns.get_loc(EMPTY)
        present[~decided.checked_bursts, empty] = False
        chances[present.any(axis=1), empty] = 0
    chances[decided.checked_bursts], chances[present] = 0, 1
    return pd.DataFrame(chances, ids, table.columns, copy=False)


def agreeing_with(images: pd.DataFrame, sequences: pd.DataFrame) -> pd.DataFrame:
    """The sequences' probabilities, with a label of each one's own photos highest.

    Where a rule overrode the model, as a vote or `unknown` does, that label gets half. The model's
    guesses share the rest, so that their order still shows.
    """
    given = images[["label", "confidence"]].assign(
        row=sequences.index.get_indexer(images["seq_id"])
    )
    given = given.dropna(subset="label")
    is_empty = given["label"].eq(EMPTY)
    given = given[~is_empty | ~given["row"].isin(given["row"][~is_empty])]
    agrees = given["label"].eq(sequences.columns[sequences.to_numpy().argmax(axis=1)[given["row"]]])
    ruled = given[~given["row"].isin(given["row"][agrees])]
    columns = sequences.columns.union(given["label"].unique(), sort=False)
    ruled = ruled.sort_values("confidence").drop_duplicates("row", keep="last")
    chances = sequences.reindex(columns=columns, fill_value=MARGIN).to_numpy(np.float32, copy=True)
    chances[ruled["row"]] *= 1 - SHARE_OF_A_RULE
    chances[ruled["row"], columns.get_indexer(ruled["label"])] += SHARE_OF_A_RULE
    return pd.DataFrame(chances, sequences.index, columns, copy=False)
