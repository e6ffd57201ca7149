"""A pytest plugin that reports skipped tests as failures when CI=true.

.ci/run installs every prerequisite, so a skip there means that a test has silently stopped running.
"""

import os

import pytest

# The one allowed skip: the sample data is not in the repository, and CI cannot download it.
MISSING_SAMPLES_REASON = "TRAPLINE_SAMPLES does not name a directory of real sample data"


def fail_if_skipped(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        if not reason.endswith(MISSING_SAMPLES_REASON):
            report.outcome = "failed"
            report.longrepr = f"Tests must not skip when CI=true. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))
