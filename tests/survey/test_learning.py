import numpy as np
import pandas as pd
import pytest

from trapline_survey.learning import refit
from trapline_survey.learning.looks import Looks
from trapline_survey.learning.queue import review_queue


def test_the_gains_are_those_of_refitting_on_the_examples_and_the_decisions():
    random = np.random.default_rng(0)
    places, labels = random.normal(0, 0.4, (30, 5)).astype("f4"), random.integers(3, size=30)
    looks, targets = Looks(places, (places**2).sum(axis=1), labels[:10]), np.eye(3)[labels]
    kernel = np.exp(-((places[:, None] - places) ** 2).sum(axis=2) / 2) + 1

    def scores(rows):
        gram = kernel[np.ix_(rows, rows)] + 0.2 * np.eye(len(rows))
        return kernel[10:, rows] @ np.linalg.solve(gram, targets[rows])

    history = refit.History(np.array([6]), decision_counts=np.array([4]))
    gains, _, earlier, earlier_means = refit._gains(
        looks, np.arange(8), targets[10:18].astype("f4"), history
    )
    before = scores(np.arange(10))
    np.testing.assert_allclose(gains[8:], (scores(np.arange(18)) - before)[8:], atol=1e-4)
    without_it = scores(np.delete(np.arange(18), 13)) - before
    np.testing.assert_allclose(gains[3], without_it[3], atol=1e-4)
    from_first_four = scores(np.arange(14)) - before
    np.testing.assert_allclose(earlier[0], from_first_four[6], atol=1e-4)
    np.testing.assert_allclose(earlier_means[0], from_first_four.mean(axis=0), atol=1e-4)


@pytest.mark.parametrize("done", [0, 7])
def test_the_queue_has_close_calls_first_a_rare_species_early_and_an_audit(done):
    lead = np.linspace(0.01, 0.99, 200)
    chances = np.column_stack([(1 + lead) / 2, (1 - lead) / 2])
    chances[60] = chances[60, ::-1]
    nothing, sample = np.zeros(200, int), np.array([199, 198, 197])
    arguments = chances, nothing, nothing, np.ones(200, bool), done, sample
    queue = review_queue(*arguments, needs_sample=False).tolist()
    assert sorted(queue) == list(range(200)) and queue[:2] == [0, 1] and queue.index(60) < 20
    assert queue[9 - done : 30 - done : 10] == [199, 198, 197]
    assert review_queue(*arguments, needs_sample=True)[(2 - done) % 3 : 9 : 3].tolist() == [*sample]


def test_earlier_evidence_excludes_later_decisions_and_other_cameras():
    times = pd.to_datetime(["2024-05-01 12:00:00"] * 4)
    firsts = pd.DataFrame({"datetime": times, "time_fault": "", "camera": ["a", "b", "a", "a"]})
    decided, shares = np.array([3, 1, 0, 2]), np.eye(4, dtype="f4")
    history = refit.History(np.array([0, 3]), decision_counts=np.array([2, 0]))
    counts = refit._count_earlier_labels(np.array([0, 1, 0, 0]), decided, shares, history)
    assert counts.tolist() == [[1, 0, 0, 0], [0, 0, 0, 0]]
    evidence = refit._compute_earlier_neighbours(firsts, decided, shares, history)
    assert (evidence > 0).tolist() == (counts > 0).tolist()
