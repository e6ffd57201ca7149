import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score, log_loss

from trapline_train.evaluation.metrics import acceptance, bootstrap_interval, cell_losses, score


@given(st.integers(0, 10**6), st.integers(2, 60), st.integers(2, 9))
def test_against_scikit_learn(seed, rows, columns):
    random = np.random.default_rng(seed)
    actual, chances = random.integers(columns, size=rows), random.dirichlet(np.ones(columns), rows)
    truth = pd.DataFrame(np.eye(columns, dtype=np.uint8)[actual]).rename(columns={0: "empty"})
    scores, called = score(truth, chances), chances.argmax(axis=1)
    assert scores["agg_log_loss"] == pytest.approx(
        log_loss(truth.to_numpy().ravel(), chances.ravel())
    )
    assert scores["log_loss_per_sequence"] == pytest.approx(columns * scores["agg_log_loss"])
    assert scores["accuracy"] == pytest.approx(accuracy_score(actual, called))
    assert scores["empty_accuracy"] == pytest.approx(accuracy_score(actual == 0, called == 0))
    assert scores["macro_f1"] == pytest.approx(f1_score(actual, called, average="macro"))


def test_certainty_is_clipped_in_double_precision():
    losses = cell_losses(np.array([1, 0]), np.array([0, 1], np.float32))
    assert losses == pytest.approx([34.54, 34.54], abs=0.01)


@pytest.mark.parametrize("count", [400, 50_000])
def test_the_bootstrap_matches_the_standard_error(count):
    low, high = bootstrap_interval(np.random.default_rng(0).normal(size=count))
    assert high - low == pytest.approx(2 * 1.96 / count**0.5, rel=0.15)


def test_the_share_that_can_be_accepted():
    right = np.array([True] * 58 + [False] * 42)
    assert acceptance(np.linspace(1, 0.01, 100), right) == pytest.approx((0.6, 0.41))
