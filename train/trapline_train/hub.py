"""Downloading pretrained weights from Hugging Face, each at a pinned commit."""

import os
import tomllib
from pathlib import Path

from trapline_schema.errors import TraplineError

WEIGHTS = "model.safetensors"
REVISIONS = tomllib.loads(Path(__file__).with_name("revisions.toml").read_text(encoding="utf-8"))
# Mirrors recommend timeouts of decades. poll() raises OverflowError above 2**31 ms (24 days).
MAX_TIMEOUT_SECONDS = 86_400


def download(
    repository: str,
    name: str = WEIGHTS,
    revision: str | None = None,
    advice: str = "name it with --weights FILE",
) -> Path:
    """Fetch one file. A commit that is already in the hub's cache needs no network."""
    _configure_hub_client()
    from huggingface_hub import hf_hub_download

    revision = revision or REVISIONS.get(repository, "main")
    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # The hub's errors and its HTTP client's have no common base.
        raise TraplineError(
            f"Cannot download the pretrained weights {repository}. Get {name} from "
            f"https://huggingface.co/{repository}/tree/{revision} and {advice}.\n"
            f"Cause: {_format_root_cause(error)}"
        ) from error


def _configure_hub_client() -> None:
    """Disable telemetry, and limit both timeouts to `MAX_TIMEOUT_SECONDS`.

    The client reads its environment variables once, at import, and they override the arguments of
    `hf_hub_download`. Setting its constants also works if the caller has already imported it.
    """
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # hf_xet, the native downloader, reads this too.
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, MAX_TIMEOUT_SECONDS)


def _format_root_cause(error: BaseException) -> str:
    """The client wraps TLS, proxy and HTTP errors alike in a generic `LocalEntryNotFoundError`."""
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {error}"
