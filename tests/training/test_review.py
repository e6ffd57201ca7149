import numpy as np
import pandas as pd
import pytest

from trapline_schema.manifest import REVIEW_ALL
from trapline_train.evaluation.review import review_thresholds, safe_threshold


def threshold(count, wrong, cameras):
    """Calls from the surest down, of which those at `wrong` are mistakes."""
    right = ~np.isin(np.arange(count), wrong)
    return safe_threshold(np.linspace(0.999, 0.5, count), right, np.resize(cameras, count))


def test_a_few_photos_prove_nothing_even_if_all_are_right():
    assert threshold(19, [], range(19)) == REVIEW_ALL
    assert threshold(40, [], range(40)) == 0.5


def test_the_threshold_is_where_accuracy_nears_that_of_people():
    found = threshold(2000, range(1000, 2000, 2), range(500))
    passed = np.linspace(0.999, 0.5, 2000) >= found
    assert 1 - (passed.sum() - 1000) / 2 / passed.sum() == pytest.approx(0.975, abs=0.002)


def test_a_run_of_mistakes_at_one_camera_counts_for_more_than_scattered_ones():
    assert threshold(400, range(8), range(40)) == 0.5
    assert threshold(400, range(8), np.repeat(range(40), 10)) == REVIEW_ALL


def test_one_camera_proves_less_than_many():
    assert threshold(400, range(300, 400), range(40)) < 0.7
    assert threshold(400, range(300, 400), [0]) == REVIEW_ALL


def test_easy_empties_do_not_pay_for_wrong_animals():
    """Nine in ten calls are empties, all right. A fifth of the animals are wrong, however sure."""
    called = np.where(np.arange(1000) < 900, 0, 1)
    actual = np.where((called == 1) & (np.arange(1000) % 5 == 0), 2, called)
    truth = pd.DataFrame(np.eye(3, dtype=np.uint8)[actual], columns=["empty", "fox", "hare"])
    chances = np.eye(3)[called] * np.linspace(0.99, 0.9, 1000)[:, None]
    animal, empty = review_thresholds(truth, chances, pd.Series(np.arange(1000) % 49))
    assert animal == REVIEW_ALL and empty == chances[899, 0]
