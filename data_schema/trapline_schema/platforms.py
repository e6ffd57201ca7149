"""The processors that a zip can be packed for, and where it stores the LiteRT library."""

import platform

PROCESSORS = ("x86_64", "aarch64")
DEFAULT_PROCESSOR = "x86_64"
LIBRARY_DIRECTORY, LINUX_LIBRARY = "engine", "libLiteRt.so"
# Pure-Python packages that the PyTorch backend needs to read a .tflite file.
MODULE_DIRECTORY = f"{LIBRARY_DIRECTORY}/python"
_SYNONYMS = {"amd64": "x86_64", "arm64": "aarch64"}


def get_processor() -> str:
    machine = platform.machine().lower()
    return _SYNONYMS.get(machine, machine)


def get_library_entry(processor: str) -> str:
    """Return the path in a zip of the LiteRT library for `processor`."""
    return f"{LIBRARY_DIRECTORY}/linux-{processor}/{LINUX_LIBRARY}"
