"""Selecting where a zip runs: in a container or a plain process, and on which processor."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from trapline.models import litert
from trapline.system.console import log
from trapline_harness.bundled_library import find_bundled_processor
from trapline_harness.smoke.container import run_in_container
from trapline_harness.smoke.images import (
    ARCHITECTURES,
    ask,
    ensure_image,
    find_container_tool,
    inspect_image,
)
from trapline_harness.smoke.job import Job, Outcome
from trapline_harness.smoke.plain_process import run_as_process
from trapline_harness.smoke.trust import foreign_entries
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.platforms import DEFAULT_PROCESSOR, get_processor


@dataclass(frozen=True)
class Runner:
    """`warnings` say how its runs differ from the server's."""

    run: Callable[[Job], Outcome]
    warnings: tuple[str, ...] = ()


def select_runner(job: Job, engine: str, image: str | None, gpu: bool) -> Runner:
    """`engine`, `image` and `gpu` are the command's options. The zip is already unpacked."""
    processor = find_bundled_processor(job.work)
    try:
        if tool := None if engine == "process" else find_container_tool(engine):
            return _create_container_runner(tool, image, gpu, processor)
    except TraplineError as error:
        if engine != "auto" or image:
            raise
        log.warning("%s", error)
    if image or gpu:
        option = "--image" if image else "--gpu"
        raise TraplineError(f"{option} needs Docker or Podman; it cannot apply to a plain process.")
    if engine != "process" and (foreign := foreign_entries(job.work)):
        raise TraplineError(
            f"No container can be started, and {job.archive} is not this installation's own code "
            f"(it differs in {name_some(foreign, 3)}). Outside a container it could read and "
            "change your files. Start Docker or Podman or, if you trust the zip, "
            "pass --engine process."
        )
    return _create_process_runner(processor)


def _create_container_runner(
    tool: str, image: str | None, gpu: bool, processor: str | None
) -> Runner:
    if image is None:
        image = ensure_image(tool, gpu, processor)
        trial = ("run", "--rm", "--network=none", image, "true")
        if ask(tool, *trial) is None:
            command = " ".join((tool, *trial))
            raise TraplineError(f"{tool} cannot start a container: `{command}` fails.")
    architecture = inspect_image(tool, image).get("Architecture")
    if processor and architecture not in (None, ARCHITECTURES[processor]):
        raise _build_platform_error(processor, f"image {image} is for {architecture}")
    run = partial(run_in_container, tool=tool, image=image, gpu=gpu)
    if processor in (None, get_processor()):
        return Runner(run)
    return Runner(run, (f"The container emulates {processor}, so a server will be faster.",))


def _create_process_runner(processor: str | None) -> Runner:
    if processor is None or (sys.platform, get_processor()) == ("linux", processor):
        return Runner(run_as_process)
    if processor not in (DEFAULT_PROCESSOR, get_processor()):
        raise _build_platform_error(processor, f"this machine is {get_processor()}")
    warning = (
        f"The zip's LiteRT library, for Linux on {processor}, cannot run here and was not tested. "
        "The installed one was used. A container tests the zip's own."
    )
    return Runner(partial(run_as_process, extra_packages=(litert.PACKAGE,)), (warning,))


def _build_platform_error(processor: str, actual: str) -> TraplineError:
    return TraplineError(
        f"Wrong platform: the zip was packed with --processor {processor}, and {actual}. "
        "Pack it for the server's processor, and test it on that."
    )
