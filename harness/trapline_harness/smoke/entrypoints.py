"""Working out how an image expects to be given a zip."""

from dataclasses import dataclass

from trapline_harness.smoke.images import ISOLATION, ask, inspect_image
from trapline_schema.errors import TraplineError

_SERVER_FOLDERS = ("/inference", "/code_execution")


@dataclass(frozen=True)
class Start:
    """How an image starts the zip.

    `folder` is where main.py runs, beside data/.

    An organizer's entrypoint script `unpacks` the zip and runs it. A script that `wraps` only
    prepares an environment, and runs the command that it is given.
    """

    folder: str
    unpacks: bool
    wraps: bool
    user: str


def read_start(tool: str, image: str) -> Start:
    if not (metadata := inspect_image(tool, image)):
        raise TraplineError(f"{tool} has no image {image}. Pull or build it first.")
    config = metadata["Config"]
    entrypoint = config.get("Entrypoint") or []
    words = " ".join(entrypoint + (config.get("Cmd") or [])).split()
    scripts = [word for word in words if "entrypoint" in word]
    text = "".join(_read_script(tool, image, script) for script in scripts)
    only_wraps = "$@" in text and "submission.zip" not in text
    # The 2019 Hakuna Ma-data image has no WORKDIR: its script changes to the folder.
    folders = [folder for folder in _SERVER_FOLDERS if folder == config.get("WorkingDir")]
    folders += [folder for folder in _SERVER_FOLDERS if folder in text]
    return Start(
        folder=folders[0] if folders else _SERVER_FOLDERS[0],
        unpacks=bool(scripts) and not only_wraps,
        wraps=only_wraps and bool(entrypoint),
        user=config.get("User") or "root",
    )


def _read_script(tool: str, image: str, script: str) -> str:
    """Read a script through the image's shell, which knows its ~ and its PATH."""
    reading = f'cat {script} || cat "$(command -v {script})"'
    return ask(tool, "run", "--rm", *ISOLATION, "--entrypoint=sh", image, "-c", reading) or ""
