import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.helpers import frames_of

from trapline.data.sequences import burst_ids, event_numbers
from trapline.prediction.context import Surroundings
from trapline.prediction.judge import combine
from trapline.prediction.labelling import decide, vote
from trapline.prediction.pipeline import conclude
from trapline_schema.manifest import Bursts, Context, Manifest, Member, View

NOON = pd.Timestamp("2020-01-01 12:00")


def averaged(outputs, weights, **how):
    members = (Member("n", View("whole", 8, 8)),)
    manifest = Manifest(("empty", "fox"), (0.5, 0.5), True, members, **how)
    outputs = np.array(outputs)
    return combine(manifest, outputs, np.array(weights), np.array([0, outputs.shape[1]]))[1][0]


@pytest.mark.parametrize(
    ("how", "expected"), [("mean", [0.5, 0.5]), ("gmean", [0.3, 0.4]), ("class-aware", [0.3, 0.5])]
)
def test_averaging_at_either_stage(how, expected):
    one, other, unusable = [0.9, 0.2], [0.1, 0.8], [np.nan, np.nan]
    assert averaged([[one, unusable, other]], [1], average_frames=how) == pytest.approx(expected)
    assert averaged([[one], [other]], [2, 2], average_passes=how) == pytest.approx(expected)


def test_the_winners_order_is_a_weighted_mean_of_passes_then_class_aware():
    passes = [[[1.0, 0.0], [0.2, 0.8]], [[0.6, 0.4], [1.0, 0.0]]]
    # The frames come to (0.9, 0.1) and (0.4, 0.6).
    assert averaged(passes, [0.75, 0.25]) == pytest.approx([0.6, 0.35])


def test_the_empty_rule_and_the_vote():
    empty, fox, hare = [0.8, 0.1, 0.1], [0.1, 0.6, 0.3], [0.0, 0.1, 0.9]
    frames = [empty, empty, fox, fox, hare, fox, hare, [np.nan] * 3, [np.nan] * 3]
    boxed = np.array([False, True] + [False] * 7)
    labels, _ = vote(np.array(frames), boxed, np.array([0, 0, 0, 0, 0, 1, 1, 1, 2]), empty=0)
    assert labels.tolist() == [0, 1, 1, 1, 1, 2, 2, 2, -1]


def test_a_label_with_no_examples_is_never_given():
    members = (Member("n", View("whole", 8, 8)),)
    manifest = Manifest(("bear", "fox"), (0.1, 0.9), True, members, unseen_labels=("bear",))
    arrays = {"probabilities": np.array([[0.8, 0.2]]), "unfamiliar": np.array([False])}
    predictions = conclude(manifest, frames_of(["a"]), arrays | {"frame_status": np.array(["ok"])})
    assert decide(predictions, manifest).to_numpy().tolist() == [
        ["fox", 0.2, True, "the model's accuracy on such calls is unproven"]
    ]


def test_events_chain_gaps_of_thirty_minutes_and_fall_back_on_sequences():
    minutes = [0, 30, 60, 91, 0, None, None, None]
    times = [None if each is None else NOON + pd.Timedelta(minutes=each) for each in minutes]
    frames = frames_of(list("abcdeffg"), times, list("NNNNSNNN"))
    assert event_numbers(frames).tolist() == [0, 0, 0, 1, 2, 3, 3, 4]


@given(
    st.lists(st.tuples(st.sampled_from("NS"), st.none() | st.integers(0, 90)), min_size=1),
    st.randoms(),
)
def test_bursts_keep_to_one_camera_and_ignore_row_order(shots, random):
    table = pd.DataFrame(shots, columns=["camera", "second"]).astype({"second": float})
    table["name"] = [f"{at:03}" for at in table.index]
    table["time"] = NOON + pd.to_timedelta(table["second"], unit="s")

    def grouped(rows):
        return burst_ids(rows["name"], rows["camera"], rows["time"], Bursts(10, 4)).sort_index()

    ids = grouped(table)
    assert ids.equals(grouped(table.sample(frac=1, random_state=random.randrange(99))))
    for _, burst in table.groupby(ids):
        assert burst["camera"].nunique() == 1 and len(burst) <= 4
        assert len(burst) == 1 or burst["second"].sort_values().diff()[1:].le(10).all()


def test_neighbours_need_the_same_scene_and_not_a_known_site():
    firsts = frames_of(list("abcd"), [NOON, NOON, NOON, NOON + pd.Timedelta(hours=2)])
    scenes = np.array([[1.0, 0], [1, 0], [0, 1], [1, 0]])
    chances = np.array([[0.9, 0.05, 0.05]] + [[0.4, 0.4, 0.2]] * 3)
    around = Surroundings(firsts, scenes, chances, chances[0], np.array([False, False, True]))
    shifted = around.sway(Context(neighbours=2))
    assert shifted[1, 0] > 0.5 and shifted[1, 2] == 0.2 and shifted[1].sum() == pytest.approx(1)
    assert shifted[2:] == pytest.approx(chances[2:])


def test_a_voted_label_has_its_sequences_confidence_and_an_empty_frame_its_own():
    members = (Member("n", View("whole", 8, 8)),)
    labels = ("empty", "fox", "hare")
    manifest = Manifest(
        labels,
        (0.3,) * 3,
        False,
        members,
        labels_by="vote",
        review_below=0.5,
        review_empty_below=0.7,
    )
    by_frame = np.array([[0.8, 0.1, 0.1], [0.0, 0.9, 0.1], [0.0, 0.7, 0.3], [0.0, 0.2, 0.8]])
    arrays = {"probabilities": np.array([by_frame[:3].mean(axis=0), by_frame[3]])}
    arrays |= {"frame_probabilities": by_frame, "unfamiliar": np.zeros(2, bool)}
    frames = frames_of(list("aaab"), [NOON] * 4, "N")
    predictions = conclude(manifest, frames, arrays | {"frame_status": np.array(["ok"] * 4)})
    decided = decide(predictions, manifest)
    assert decided["label"].tolist() == ["empty", "fox", "fox", "fox"]
    assert decided["confidence"].tolist() == pytest.approx([0.8, 1.7 / 3, 1.7 / 3, 0.2])
    assert decided["needs_review"].tolist() == [False, False, False, True]


def test_a_cameras_other_photos_sway_a_doubtful_one_and_never_rule_a_species_out():
    chances = np.array(
        [[0.9, 0.1]] * 500 + [[0.45, 0.55], [0.001, 0.999], [0.45, 0.55], [0.45, 0.55]]
    )
    firsts = frames_of([f"{at:03}" for at in range(504)], locations=["N"] * 502 + ["S", ""])
    around = Surroundings(firsts, None, chances, np.array([0.5, 0.5]), np.zeros(2, bool))
    doubtful, clear, alone, unplaced = around.sway(Context(camera=1))[500:]
    assert doubtful[0] > 0.8 and clear[1] > 0.99
    assert alone == pytest.approx([0.45, 0.55]) and unplaced == pytest.approx([0.45, 0.55])
