"""Finding a container tool, and building the runtime image."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from trapline.system.console import log
from trapline_harness.root_files import root_file
from trapline_schema.errors import TraplineError
from trapline_schema.platforms import get_processor
from trapline_train.storage.scratch import scratch_folder

CONTAINER_TOOLS = ("docker", "podman")
ISOLATION = (
    "--network=none",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    "--security-opt=label=disable",
)
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_BUILD_FILES = ("Dockerfile", "requirements.txt")
_DIGEST_LABEL = "trapline.build-digest"
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)


def ask(tool: str, *arguments: str) -> str | None:
    """The tool's answer, or None if it fails."""
    try:
        answer = subprocess.run([tool, *arguments], capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if answer.returncode else answer.stdout.decode(errors="replace")


def find_container_tool(wanted: str) -> str | None:
    """Find Docker or Podman. A client on PATH is not enough: its service must answer."""
    for tool in CONTAINER_TOOLS if wanted == "auto" else (wanted,):
        if ask(tool, "info") is not None:
            return tool
    if wanted != "auto":
        raise TraplineError(f"{wanted} does not answer (`{wanted} info` fails).")
    return None


def image_name(gpu: bool, emulated_processor: str | None = None) -> str:
    suffix = f"-{emulated_processor}" if emulated_processor else ""
    return f"trapline-runtime:{'gpu' if gpu else 'cpu'}{suffix}"


def inspect_image(tool: str, image: str) -> dict[str, Any]:
    """Return the image's metadata, which is empty if `tool` does not have it."""
    output = ask(tool, "image", "inspect", image)
    return dict(json.loads(output)[0]) if output else {}


def ensure_image(tool: str, gpu: bool, processor: str | None = None) -> str:
    """Return the image for `processor`, after a build if it is missing or its inputs changed."""
    emulated_processor = None if processor == get_processor() else processor
    name = image_name(gpu, emulated_processor)
    labels = inspect_image(tool, name).get("Config", {}).get("Labels") or {}
    if labels.get(_DIGEST_LABEL) != _compute_build_digest(tool):
        build_image(tool, gpu, emulated_processor)
    return name


def _compute_build_digest(tool: str) -> str:
    """Hash the Dockerfile, the pins, and the base image's name and, if it is local, its ID."""
    contents = [root_file(file).read_text(encoding="utf-8") for file in _BUILD_FILES]
    (default_base,) = re.findall(r"(?m)^ARG BASE=(\S+)", contents[0])
    base = os.environ.get("TRAPLINE_BASE_IMAGE") or default_base
    inputs = [*contents, base, inspect_image(tool, base).get("Id")]
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()


def build_image(tool: str, gpu: bool, emulated_processor: str | None = None) -> str:
    name = image_name(gpu, emulated_processor)
    arguments = {"BASE": os.environ.get("TRAPLINE_BASE_IMAGE"), "GPU": gpu and "1"}
    command = [tool, "build", "--network=host", "--tag", name]
    command += [f"--label={_DIGEST_LABEL}={_compute_build_digest(tool)}"]
    command += [f"--build-arg={key}={value}" for key, value in arguments.items() if value]
    if emulated_processor:
        command += [f"--platform=linux/{ARCHITECTURES[emulated_processor]}"]
    log.info("Building %s with %s.", name, tool)
    with scratch_folder("trapline-image-") as context:
        for file in _BUILD_FILES:
            shutil.copyfile(root_file(file), context / file)
        if bundle := os.environ.get("PIP_CERT"):
            # The copy stays in the image, and a proxy's file may hold its private key as well.
            certificates = _CERTIFICATE.findall(Path(bundle).read_bytes())
            (context / "pip-ca.pem").write_bytes(b"\n".join([*certificates, b""]))
        if subprocess.run([*command, context], stdout=sys.__stderr__).returncode:
            raise TraplineError(f"{tool} could not build {name}; its messages are above.")
    return name
