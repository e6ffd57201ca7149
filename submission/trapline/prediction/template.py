"""The scoring server's data folder, and the table that it wants back."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from trapline.data import competition
from trapline.data.labels import label_key
from trapline.data.submission_images import read_test_frames
from trapline.data.templates import AnswerKind, Template, are_integers, load_template
from trapline.data.templates import find_template as find_template
from trapline.prediction.counting import count_animals, mark_recorded_sequences, require_box_source
from trapline.prediction.label_answers import map_label_answers
from trapline.prediction.labelling import decide
from trapline.prediction.pipeline import MARGIN, Predictions
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.manifest import Manifest

UNSEEN_LABEL_PROBABILITY = 1e-3


@dataclass(frozen=True)
class Task:
    """What the server asks for. `ids` has the name of the template's id column.

    `ids` are the frames' `id` if `per_image`, and else their `sequence`. `answers` has the model's
    labels for each probability column, or for each name or category id that may be answered.
    """

    frames: pd.DataFrame
    header: list[str]
    ids: pd.Series
    per_image: bool
    answers: dict[str, list[str]]
    kind: AnswerKind


def asks_for_categories(template: Path) -> bool:
    """Whether it asks for a label or a count in each row, and not for probabilities."""
    return load_template(template).kind != "probability"


def read_template(template: Path) -> tuple[list[str], pd.Series]:
    """The header, and the ids under their own heading, which may stand anywhere in it."""
    loaded = load_template(template)
    return loaded.header, loaded.ids


def read_task(data: Path, manifest: Manifest) -> Task:
    template = load_template(find_template(data))
    frames, per_image = read_test_frames(template, manifest.bursts)
    answers = {}
    if template.kind == "count":
        require_box_source(frames, manifest)
    elif template.kind == "label":
        answers = _match_answers(
            template, manifest, map_label_answers(template, manifest, per_image)
        )
    else:
        answers = _match_answers(template, manifest, _map_probability_columns(template, manifest))
    return Task(frames, template.header, template.ids, per_image, answers, template.kind)


def _map_probability_columns(template: Template, manifest: Manifest) -> dict[str, str]:
    """The heading of each label's column."""
    headings = template.answer_headings
    if len(headings) == 1 and not match_labels(manifest.labels, {headings[0]: headings[0]}):
        if set(manifest.labels) == {"0", "1"}:  # Kaggle's convention for a binary target.
            return {"1": headings[0]}
        raise TraplineError(
            f"The column {headings[0]!r} of {template.path} holds decimals, so it asks for the "
            f"probability of one label, but it names none of {name_some(manifest.labels)}. Rename "
            "it to that label, or fill it with a label or an integer id to ask for labels."
        )
    keys = pd.Series(headings).map(label_key)
    if (is_duplicate := keys.duplicated(keep=False)).any():
        names = name_some(pd.Series(headings)[is_duplicate])
        log.warning("Columns that spell one label get the same probability: %s.", names)
    return {heading: heading for heading in headings}


def _match_answers(
    template: Template, manifest: Manifest, answer_by_name: Mapping[str, str]
) -> dict[str, list[str]]:
    """Like `match_labels`, but raises TraplineError unless most of the labels match."""
    answers = match_labels(manifest.labels, answer_by_name)
    unseen = [name for name, answer in answer_by_name.items() if answer not in answers]
    answerable = {label for labels in answers.values() for label in labels}
    is_match = len(answers) > len(answer_by_name) / 2
    if template.kind == "label":
        # Numeric labels match those of any other data set, so covering the template proves nothing.
        is_match &= not are_integers(pd.Series(manifest.labels, dtype="str"))
        is_match |= len(answerable) > len(manifest.labels) / 2
    if not is_match:
        raise TraplineError(
            f"{template.path} is for another data set. It asks for "
            f"{name_some(unseen or answer_by_name)}, and the model knows "
            f"{name_some(manifest.labels)}."
        )
    if unseen:
        effect = (
            "are never answered" if template.kind == "label" else f"get {UNSEEN_LABEL_PROBABILITY}"
        )
        log.warning("Labels that the model never saw %s: %s.", effect, name_some(unseen))
    if template.kind == "label" and (rejected := sorted(set(manifest.labels) - answerable)):
        log.warning("Never answered, as the competition lacks them: %s.", name_some(rejected))
    return answers


def match_labels(labels: Sequence[str], answers: Mapping[str, str]) -> dict[str, list[str]]:
    """For each answer, the labels that spell its name. Those that no label spells are left out."""
    spellings = defaultdict(list)
    for label in labels:
        spellings[label_key(label)].append(label)
    found = {answer: spellings[label_key(name)] for name, answer in answers.items()}
    return {answer: each for answer, each in found.items() if each}


def count_unpredicted(task: Task, predictions: Predictions) -> int:
    """The template's rows that get the priors: no photo listed, none usable, or no time left."""
    is_predicted = predictions.judged
    if task.kind == "count":
        is_predicted = is_predicted | mark_recorded_sequences(task.frames).to_numpy()
    predicted = predictions.sequences.index[is_predicted]
    if task.per_image:
        return len(task.ids) - int(task.frames["sequence"].value_counts().loc[predicted].sum())
    return len(task.ids) - len(predicted)


def fill_template(task: Task, predictions: Predictions, manifest: Manifest) -> pd.DataFrame:
    priors = pd.Series(manifest.priors, list(manifest.labels), "float32")
    headings = [heading for heading in task.header if heading != task.ids.name]
    if task.kind == "count":
        table = count_animals(predictions).reindex(task.ids, fill_value=0).to_frame(headings[0])
    elif task.kind == "label":
        table = _select_answers(task, predictions, manifest, priors).to_frame(headings[0])
    else:
        table = _sum_probabilities(task, predictions, priors)
        table = table.reindex(columns=headings, fill_value=UNSEEN_LABEL_PROBABILITY)
        is_multi_label = manifest.multi_label or competition.is_hakunas(str(task.ids.name))
        if not is_multi_label and len(headings) > 1:
            table = table.div(table.sum(axis=1), axis=0)
    return table.rename_axis(task.ids.name).reset_index()[task.header]


def _select_answers(
    task: Task, predictions: Predictions, manifest: Manifest, priors: pd.Series
) -> pd.Series:
    answer_by_label = {label: answer for answer, labels in task.answers.items() for label in labels}
    answerable, by_frame = list(answer_by_label), predictions.by_frame
    if task.per_image:
        if by_frame is not None:
            by_frame = by_frame[:, predictions.sequences.columns.get_indexer(answerable)]
        sequences = predictions.sequences[answerable]
        narrowed = replace(predictions, sequences=sequences, by_frame=by_frame)
        labels = decide(narrowed, manifest)["label"].set_axis(task.frames["id"])
    else:
        is_nameable = ~pd.Index(answerable).isin(manifest.unnameable_labels())
        labels = predictions.sequences[answerable].mul(is_nameable).idxmax(axis=1)
    return labels.reindex(task.ids).fillna(priors[answerable].idxmax()).map(answer_by_label)


def _sum_probabilities(task: Task, predictions: Predictions, priors: pd.Series) -> pd.DataFrame:
    probabilities = predictions.sequences
    if task.per_image:
        probabilities = probabilities.loc[task.frames["sequence"]].set_axis(task.frames["id"])
    probabilities = probabilities.reindex(task.ids).fillna(priors)
    columns = {name: probabilities[labels].sum(axis=1) for name, labels in task.answers.items()}
    return pd.DataFrame(columns).clip(upper=1 - MARGIN)
