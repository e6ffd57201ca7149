"""The estimate of accuracy and the review flags, on generated surveys that need no model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from trapline.prediction.labelling import EMPTY_WITH_BOX, LOW_CONFIDENCE, NAME_ONLY
from trapline_survey.decisions.ledger import Ledger
from trapline_survey.decisions.store import Author, Decision
from trapline_survey.learning.audit import estimate_accuracy
from trapline_survey.learning.guesses import guess
from trapline_survey.learning.looks import Looks
from trapline_survey.learning.review_reasons import RELABELLED
from trapline_survey.learning.sampling import (
    UNCHECKED_ACTION,
    draw_sample,
    get_check_actions,
    shuffle_bursts,
)
from trapline_survey.review.outlook import Filters, Outlook
from trapline_survey.snapshot import BOX_COLUMNS, Snapshot
from trapline_survey.survey import conclude_survey

LABELS = pd.Index(["empty", "fox", "hare", "deer"], dtype="str")


def build_snapshot(y_pred, confidence=0.6, groups=None):
    """One image per burst. Only the bursts within each of `groups` have similar embeddings."""
    count = len(y_pred)
    rows, confidence = np.arange(count), np.broadcast_to(confidence, count).astype("f4")
    probabilities = np.tile((1 - confidence[:, None]) / 3, 4)
    probabilities[rows, y_pred] = confidence
    times = (pd.Timestamp(2024, 1, 1) + pd.to_timedelta(rows, "D")).as_unit("us")
    photos = pd.DataFrame(
        {
            "file_name": [f"north/{row}.jpg" for row in rows],
            "burst": rows,
            "datetime": times,
            "taken": times,
            "picture": rows + 1,
            "label": LABELS[y_pred],
            "confidence": confidence,
            "doubts": np.where(confidence < 0.8, LOW_CONFIDENCE, ""),
        }
    ).assign(camera="north", odd_path=b"", position=0, time_fault="", damage="", status="ok")
    photos = photos.assign(by_detector=False, has_record=False)
    embeddings = np.random.default_rng(0).normal(size=(count, 32)).astype("f4")
    embeddings = embeddings[rows if groups is None else groups]
    burst_embeddings = Looks(embeddings, (embeddings**2).sum(axis=1), np.zeros(0, np.intp))
    boxes = pd.DataFrame([(0, 0.1, 0.1, 0.2, 0.2, 0.9, "animal", True)], columns=BOX_COLUMNS)
    table = pd.DataFrame(probabilities, columns=LABELS)
    return Snapshot(
        Path("cards"),
        "",
        [],
        photos,
        boxes,
        table,
        looks=burst_embeddings,
        review_thresholds=(0.8, 0.8),
    )


def generate_labels(count, accuracy, seed=0):
    rng = np.random.default_rng(seed)
    y_pred = rng.integers(4, size=count)
    return y_pred, (y_pred + (rng.random(count) > accuracy) * rng.integers(1, 4, count)) % 4


def check_bursts(annotation_log, bursts, y_true):
    annotation_log.add(
        Author("test"), [Decision(row, {LABELS[y_true[row]]: None}) for row in bursts]
    )


def check_sample(annotation_log, y_true, round_count):
    for _ in range(round_count):
        check_bursts(
            annotation_log, guess(annotation_log.decided, learn=False).pending_sample, y_true
        )


def assert_interval_covers_truth(annotation_log, y_true):
    predictions = guess(annotation_log.decided)
    is_correct = predictions.bursts["label"].to_numpy() == LABELS[y_true]
    accuracy = is_correct[~annotation_log.decided.checked_bursts].mean()
    assert predictions.estimate.is_informative and not predictions.estimate.can_stop
    assert predictions.estimate.low <= accuracy <= predictions.estimate.high
    return accuracy


@pytest.mark.parametrize(("confirmed_fraction", "expected"), [(0.85, 0.41), (0.94, 0.22)])
def test_confirming_correct_labels_gives_no_estimate_until_the_sample_is_checked(
    tmp_path, confirmed_fraction, expected
):
    y_pred, y_true = generate_labels(1500, 0.82)
    annotation_log = Ledger(tmp_path, build_snapshot(y_pred))
    correct = np.flatnonzero(y_pred == y_true)
    check_bursts(annotation_log, correct[: int(confirmed_fraction * len(correct))], y_true)
    text = guess(annotation_log.decided).estimate.in_words()
    assert text.startswith("No estimate") and "Random sample" in text and "%" not in text
    check_sample(annotation_log, y_true, 3)
    assert assert_interval_covers_truth(annotation_log, y_true) == pytest.approx(expected, abs=0.05)


def test_correcting_the_neighbours_of_sampled_errors_does_not_hide_other_errors(tmp_path):
    groups = np.arange(2000) // 5
    y_pred, y_true = (labels[groups] for labels in generate_labels(400, 0.7))
    annotation_log = Ledger(tmp_path, build_snapshot(y_pred, groups=groups))
    for _ in range(3):
        sample = guess(annotation_log.decided, learn=False).pending_sample
        errors = sample[y_pred[sample] != y_true[sample]]
        check_bursts(
            annotation_log,
            np.union1d(sample, np.flatnonzero(np.isin(groups, groups[errors]))),
            y_true,
        )
    assert assert_interval_covers_truth(annotation_log, y_true) < 0.85


@pytest.mark.parametrize("change", ["added card", "model trained on the decisions"])
def test_an_earlier_sample_does_not_vouch_for_other_predictions(tmp_path, change):
    y_pred, y_true = generate_labels(1200, 0.3)
    annotation_log = Ledger(tmp_path, build_snapshot(y_true[:600]))
    check_sample(annotation_log, y_true, 5)
    assert guess(annotation_log.decided).estimate.low > 0.9
    if change == "added card":
        y_pred[:600] = y_true[:600]
    else:
        y_true = y_true[:600]
        y_pred = np.where(annotation_log.decided.checked, y_true, y_pred[:600])
    annotation_log = Ledger(tmp_path, build_snapshot(y_pred))
    estimate = guess(annotation_log.decided).estimate
    assert not estimate.is_informative and not estimate.can_stop
    check_sample(annotation_log, y_true, 3)
    assert_interval_covers_truth(annotation_log, y_true)


def test_the_sample_does_not_depend_on_names_or_their_order():
    snapshot = build_snapshot(generate_labels(100, 1)[0])
    photos = snapshot.photos[::-1].reset_index(drop=True)
    moved = replace(snapshot, photos=photos.assign(burst=photos.index, file_name="other"))
    assert shuffle_bursts(snapshot).tolist() == (99 - shuffle_bursts(moved)).tolist()


def test_unchecked_bursts_can_be_sampled_again_and_a_correction_keeps_its_round(tmp_path):
    y_pred, y_true = generate_labels(300, 0.8)
    annotation_log = Ledger(tmp_path, build_snapshot(y_pred))
    check_bursts(annotation_log, range(300), y_pred)
    assert guess(annotation_log.decided).estimate is None
    annotation_log.add(Author("test"), [Decision(row, {}) for row in range(300)])
    check_sample(annotation_log, y_true, 2)
    actions = get_check_actions(annotation_log.decided)
    check_bursts(
        annotation_log, np.flatnonzero(annotation_log.decided.checked)[:5], (y_true + 1) % 4
    )
    assert get_check_actions(annotation_log.decided).tolist() == actions.tolist()
    assert guess(annotation_log.decided).estimate.sample_size == 60


def test_the_sample_filter_offers_the_next_round_before_a_refit(tmp_path):
    y_pred, y_true = generate_labels(300, 0.8)
    annotation_log = Ledger(tmp_path, build_snapshot(y_pred))
    predictions, offered = guess(annotation_log.decided), []
    for _ in range(25):
        offered += Outlook(annotation_log.decided, predictions).find(
            Filters(checked="sample"), [], 1
        )
        check_bursts(annotation_log, offered[-1:], y_true)
    assert set(offered) <= set(predictions.sample_order[:30])
    assert guess(annotation_log.decided).estimate.sample_size == 20


def estimate_fixed_labels(order, actions, is_error, non_empty_count, is_unsure=False):
    is_unchecked = actions == UNCHECKED_ACTION
    sample, has_answer = draw_sample(order, actions), ~is_unchecked & ~np.asarray(is_unsure)
    errors = [is_error & has_answer]
    return estimate_accuracy(sample, is_unchecked, has_answer, errors, non_empty_count)


def check_round(order, actions, is_skipped=None):
    pending = draw_sample(order, actions).pending
    last_action = actions[actions != UNCHECKED_ACTION].max(initial=0)
    actions[pending if is_skipped is None else pending[~is_skipped[pending]]] = last_action + 1


@pytest.mark.parametrize("selects_errors", [False, True])
def test_coverage_holds_with_selective_checking_before_and_after_the_sample(selects_errors):
    covered_count = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        order, is_error = rng.permutation(2000), rng.random(2000) < 0.3
        actions = np.full(2000, UNCHECKED_ACTION)
        selected = np.flatnonzero(is_error == selects_errors)
        actions[selected[::2]] = 1
        for _ in range(3):
            check_round(order, actions)
        actions[selected[1::4]] = np.minimum(actions[selected[1::4]], 10)
        estimate = estimate_fixed_labels(order, actions, is_error, 2000)
        accuracy = 1 - is_error[actions == UNCHECKED_ACTION].mean()
        covered_count += estimate.is_informative and estimate.low <= accuracy <= estimate.high
    assert covered_count >= 95


def test_skipped_and_unsure_bursts_count_against_stopping():
    order, is_hard = np.arange(5000), np.arange(5000) % 10 == 0
    skipping, answering = np.full((2, 5000), UNCHECKED_ACTION)
    for _ in range(8):
        check_round(order, skipping, is_hard)
        check_round(order, answering)
    for estimate in (
        estimate_fixed_labels(order, skipping, is_hard, 5000),
        estimate_fixed_labels(order, answering, is_hard, 5000, is_unsure=is_hard),
    ):
        assert estimate.low < 0.9 < estimate.high and not estimate.can_stop
        assert "36 of them skipped or unsure" in estimate.in_words()


def test_easy_empties_do_not_allow_stopping_sooner():
    order, actions = np.arange(5000), np.full(5000, UNCHECKED_ACTION)
    for _ in range(5):
        check_round(order, actions)
    no_errors = np.zeros(5000, bool)
    assert "You can stop" in estimate_fixed_labels(order, actions, no_errors, 5000).in_words()
    assert not estimate_fixed_labels(order, actions, no_errors, 500).can_stop


def test_testing_after_every_round_rarely_stops_just_above_the_allowed_error_rate():
    false_stop_count = 0
    for seed in range(40):
        order = np.random.default_rng(seed).permutation(20_000)
        is_error, actions = np.arange(20_000) < 720, np.full(20_000, UNCHECKED_ACTION)
        for _ in range(12):
            check_round(order, actions)
            if estimate_fixed_labels(order, actions, is_error, 20_000).can_stop:
                false_stop_count += 1
                break
    assert false_stop_count <= 2


@pytest.mark.parametrize("thresholds", [(0.8, 0.8), None])
def test_review_flags_follow_the_refitted_prediction_in_every_output(tmp_path, thresholds):
    """Groups: a boxed fox called empty, an unconfident fox, and a hare that is often a deer."""
    groups = np.arange(120) // 40
    snapshot = build_snapshot(groups, np.array([0.6, 0.6, 0.8])[groups], groups)
    snapshot.photos.loc[0, "doubts"] += f"; {NAME_ONLY}; {EMPTY_WITH_BOX}"
    snapshot.photos.loc[119, ["label", "by_detector"]] = "empty", True
    snapshot = replace(snapshot, review_thresholds=thresholds)
    annotation_log, y_true = (
        Ledger(tmp_path, snapshot),
        np.where(groups < 2, 1, 2 + np.arange(120) % 2),
    )
    check_bursts(annotation_log, [row for row in range(120) if 4 < row % 40 < 36], y_true)
    survey = conclude_survey(snapshot, tmp_path)
    images = survey.images.loc[[0, 40, 80]]
    assert images["label"].tolist()[:2] == ["fox", "fox"]
    assert images["confidence"].ge(0.8).tolist() == [True, True, False]
    assert images["needs_review"].tolist() == [True, False, True]
    assert images["reason"].tolist()[:2] == [RELABELLED, ""]
    assert images["reason"][80].startswith(LOW_CONFIDENCE)
    assert survey.images.loc[119, ["label", "reason"]].tolist() == ["empty", ""]
    events = survey.events.set_index("event_id").loc[images["event_id"]]
    assert events["needs_review"].tolist() == [True, False, True]
    review_state = Outlook(annotation_log.decided, guess(annotation_log.decided))
    assert [review_state.describe(row)["doubts"] for row in images.index] == images[
        "reason"
    ].tolist()


def test_sample_filter_leaves_no_burst_of_a_closed_round_unanswered(tmp_path):
    y_pred, y_true = generate_labels(500, 0.8)
    annotation_log = Ledger(tmp_path, build_snapshot(y_pred))
    outdated_predictions = guess(annotation_log.decided)
    for _ in range(40):
        outlook = Outlook(annotation_log.decided, outdated_predictions)
        check_bursts(annotation_log, outlook.find(Filters(checked="sample"), [], 1), y_true)
    estimate = guess(annotation_log.decided).estimate
    assert (estimate.sample_size, estimate.unanswered_count) == (40, 0)
