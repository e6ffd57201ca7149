"""Downloads from a mock hub on loopback, in a subprocess: the client is configured at import."""

import hashlib
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from tests.helpers import finish, start

from trapline_train.hub import REVISIONS

REPOSITORY = "facebook/dinov2-small"
CONTENT = b"mock weights"
DOWNLOAD_SCRIPT = f"""
from trapline_schema.errors import TraplineError
from trapline_train.hub import download
try:
    print("Downloaded:", download({REPOSITORY!r}).read_text())
except TraplineError as error:
    print("Error:", error)
from huggingface_hub import constants
print("Telemetry disabled:", constants.HF_HUB_DISABLE_TELEMETRY)
print("Timeouts:", constants.HF_HUB_ETAG_TIMEOUT, constants.HF_HUB_DOWNLOAD_TIMEOUT)
"""


class MockHubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.command, self.path))
        self.send_response(self.server.status_code)
        self.send_header("X-Repo-Commit", REVISIONS[REPOSITORY])
        self.send_header("ETag", hashlib.sha256(CONTENT).hexdigest())
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT)


@pytest.fixture
def mock_hub():
    with HTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.requests, server.status_code = [], 200
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run_script(mock_hub, tmp_path):
    def run(script, **environment):
        process = start(
            program=[sys.executable, "-c", script],
            HF_ENDPOINT=f"http://127.0.0.1:{mock_hub.server_port}",
            HF_HOME=str(tmp_path),
            HF_HUB_CACHE=str(tmp_path),
            HF_HUB_DISABLE_TELEMETRY="0",
            HF_HUB_OFFLINE="0",
            **environment,
        )
        return finish(process)

    return run


@pytest.mark.parametrize("preamble", ["", "from huggingface_hub import hf_hub_download"])
def test_download_requests_only_the_pinned_commit_and_caches_it(mock_hub, run_script, preamble):
    output = run_script(preamble + DOWNLOAD_SCRIPT * 2)
    assert output.count("Downloaded: mock weights") == 2
    assert "Telemetry disabled: True" in output
    expected_path = f"/{REPOSITORY}/resolve/{REVISIONS[REPOSITORY]}/model.safetensors"
    assert mock_hub.requests == [("HEAD", expected_path), ("GET", expected_path)]


@pytest.mark.parametrize("preamble", ["", "from huggingface_hub import hf_hub_download"])
@pytest.mark.parametrize("variable", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_download_succeeds_with_a_timeout_that_overflows_poll(run_script, variable, preamble):
    output = run_script(preamble + DOWNLOAD_SCRIPT, **{variable: "1500000000"})
    assert "Downloaded: mock weights" in output


def test_timeouts_below_the_maximum_are_unchanged(run_script):
    output = run_script(DOWNLOAD_SCRIPT, HF_HUB_ETAG_TIMEOUT="7", HF_HUB_DOWNLOAD_TIMEOUT="300")
    assert "Timeouts: 7 300" in output


@pytest.mark.parametrize(
    ("status_code", "expected_cause"), [(403, "403 Forbidden"), (404, "404 Not Found")]
)
def test_download_error_shows_its_cause(mock_hub, run_script, status_code, expected_cause):
    mock_hub.status_code = status_code
    message, _, cause = run_script(DOWNLOAD_SCRIPT).partition("Cause: ")
    assert f"Cannot download the pretrained weights {REPOSITORY}" in message
    assert "--weights FILE" in message
    assert expected_cause in cause
