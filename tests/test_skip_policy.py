import subprocess
import sys

import pytest
from tests.helpers import start
from tests.skip_policy import MISSING_SAMPLES_REASON

SKIPPING_MODULES = {
    "call": "def test_example(): pytest.skip('no browser')",
    "marker": "@pytest.mark.skipif(True, reason='no browser')\ndef test_example(): pass",
    "no parameters": "@pytest.mark.parametrize('python', [])\ndef test_example(python): pass",
    "collection": "pytest.importorskip('missing_package')",
}


def run_pytest(directory, source, ci):
    (directory / "test_example.py").write_text(f"import pytest\n{source}\n")
    program = [sys.executable, "-m", "pytest", "-p", "tests.skip_policy"]
    process = start(directory, program=program, CI=ci, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    output, _ = process.communicate(timeout=60)
    return subprocess.CompletedProcess(process.args, process.returncode, output)


@pytest.mark.parametrize("source", SKIPPING_MODULES.values(), ids=SKIPPING_MODULES)
def test_skip_fails_in_ci(tmp_path, source):
    result = run_pytest(tmp_path, source, ci="true")
    assert result.returncode != 0
    assert "Tests must not skip when CI=true" in result.stdout


@pytest.mark.parametrize(("ci", "reason"), [("", "no browser"), ("true", MISSING_SAMPLES_REASON)])
def test_skip_is_allowed_outside_ci_and_for_missing_samples(tmp_path, ci, reason):
    result = run_pytest(tmp_path, f"def test_example(): pytest.skip({reason!r})", ci)
    assert result.returncode == 0
    assert "1 skipped" in result.stdout
