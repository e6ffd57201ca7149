import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.helpers import dataset_of, frames_of

from trapline_schema.errors import TraplineError
from trapline_train.datasets.splits import balanced_folds, group_numbers, split_for_validation

SEQUENCES = st.lists(
    st.tuples(st.integers(0, 11), st.integers(0, 2), st.integers(1, 4)), min_size=2, max_size=80
)
UNITS = {"location": "location", "day": "time"}


def dataset_from(sequences, located=True):
    """Each sequence is (location or day, label, frames)."""
    rows = [
        (n, place, label) for n, (place, label, count) in enumerate(sequences) for _ in range(count)
    ]
    numbers, places, labels = map(list, zip(*rows, strict=True))
    if located:
        frames = frames_of(numbers, locations=list(map(str, places)))
    else:
        frames = frames_of(numbers, [pd.Timestamp(2020, 1, 1 + place) for place in places], "one")
    return dataset_of(frames, labels, ["empty", "fox", "hare", "lynx"])


@given(SEQUENCES, st.booleans(), st.integers(0, 99))
def test_nothing_is_on_both_sides_and_every_class_is_trained(sequences, located, seed):
    # Two lynxes, of which one can always be set aside.
    dataset = dataset_from([*sequences, (0, 3, 1), (1, 3, 1)], located)
    split = split_for_validation(dataset, seed)
    frames, units = dataset.frames, ["sequence"]
    units += [unit for word, unit in UNITS.items() if word in split.method]
    for unit in units:
        assert not {*frames[unit][split.training]} & {*frames[unit][split.validation]}
    assert split.validation.any()
    assert np.array_equal(dataset.targets[split.training].any(axis=0), dataset.targets.any(axis=0))


def test_data_too_small_to_split_is_refused():
    with pytest.raises(TraplineError, match="too small to set any of it aside"):
        split_for_validation(dataset_from([(0, 1, 3), (1, 2, 3)]), seed=0)


def test_the_published_heuristic():
    busy = [(1000, 1, 30)]
    spread = [(place, 1 + place % 2, 4) for place in range(200)]
    only_there = [(place, 3, 1) for place in range(0, 8, 2)]
    dataset = dataset_from(busy + spread + only_there)
    split = split_for_validation(dataset, seed=0)
    assert "published" in split.method
    assert "1000" not in {*dataset.frames["location"][split.validation]}
    shares = dataset.targets[split.validation].sum(axis=0)[1:3] / dataset.targets.sum(axis=0)[1:3]
    assert ((shares >= 0.05) & (shares < 0.07)).all()
    assert 0 < split_for_validation(dataset, 0, most_frames=10).validation.sum() <= 15


def test_one_camera_falls_back_on_days():
    dataset = dataset_from([(day, day % 2, 3) for day in range(12)], located=False)
    assert split_for_validation(dataset, 0).method == "whole days"


@given(SEQUENCES)
def test_folds_keep_locations_whole(sequences):
    dataset = dataset_from(sequences)
    folds = balanced_folds(group_numbers(dataset.frames, "location"), dataset.targets, 3, 0)
    assert pd.Series(folds).groupby(dataset.frames["location"]).nunique().eq(1).all()
    assert len(set(folds)) == min(3, dataset.frames["location"].nunique())


def test_folds_spread_a_rare_label():
    dataset = dataset_from([(place, 1 if place % 3 else 2, 2) for place in range(9)])
    folds = balanced_folds(group_numbers(dataset.frames, "location"), dataset.targets, 3, 0)
    assert np.bincount(folds, dataset.targets[:, 2]).tolist() == [2, 2, 2]
