import numpy as np
import pytest
from tests.training.test_head import bursts, fitted
from threadpoolctl import threadpool_info, threadpool_limits

from trapline_schema.errors import TraplineError
from trapline_train.heads import kernel_fitting

LABELS = np.arange(200) % 5


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_has_one_thread_during_the_fit_and_its_own_number_after(monkeypatch):
    seen, factor = set(), kernel_fitting.cho_factor

    def spy(*arguments, **options):
        seen.update(blas_threads())
        return factor(*arguments, **options)

    monkeypatch.setattr(kernel_fitting, "cho_factor", spy)
    with threadpool_limits(2, user_api="blas"):
        fitted(LABELS, bursts(LABELS, 1))
        assert (seen, blas_threads()) == ({1}, {2})


def test_a_fit_in_many_chunks_is_the_fit_in_one(monkeypatch):
    whole = fitted(LABELS, bursts(LABELS, 1))
    monkeypatch.setattr(kernel_fitting, "_CHUNK", 7)
    chunked, later = fitted(LABELS, bursts(LABELS, 1)), bursts(LABELS, 2)
    np.testing.assert_allclose(chunked(later)[0], whole(later)[0], atol=1e-4)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_features_that_are_not_finite_stop_the_fit():
    features = bursts(LABELS, 1)
    features.whole[3, 0] = np.inf
    with pytest.raises(TraplineError, match="NaN or infinite features"):
        fitted(LABELS, features)
