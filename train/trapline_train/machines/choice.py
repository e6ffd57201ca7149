"""Where the heavy work is done: on this machine, or on a Ray cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from trapline.prediction.work import Runner, run_here
from trapline_schema.errors import TraplineError
from trapline_train.machines.ray_nodes import require_ray

if TYPE_CHECKING:
    from trapline_train.finetuning.loop import FineTuning


def _fine_tune_here(job: "FineTuning") -> None:
    from trapline_train.finetuning.loop import fine_tune

    fine_tune(job)


@dataclass(frozen=True)
class Machines:
    runner: Runner = run_here
    fine_tune: Callable[["FineTuning"], None] = _fine_tune_here


THIS_MACHINE = Machines()


@contextmanager
def machines_at(ray_address: str | None, workers: int | None = None) -> Iterator[Machines]:
    if ray_address is None:
        if workers is not None:
            raise TraplineError("--workers has no effect without --ray.")
        yield THIS_MACHINE
        return
    require_ray()
    from trapline_train.machines.cluster import LOCAL, connect

    with connect(ray_address, workers) as cluster:
        # One process already uses all of this machine, and opens no port to do so.
        yield Machines(cluster.run, _fine_tune_here if ray_address == LOCAL else cluster.fine_tune)
