"""The same work and the same training loop, on Ray."""

import logging
import math
import os
import pickle
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from trapline.models.frameworks import import_keras, tensorflow_log_level
from trapline.prediction.work import Arrays, Work, Worker, join, run_worker, task_rows
from trapline.system.console import log
from trapline_schema.errors import TraplineError
from trapline_train.machines.ray_nodes import QUIET, private_ray, token_refused
from trapline_train.storage import run_folder

if TYPE_CHECKING:
    from trapline_train.finetuning.loop import FineTuning

LOCAL = "local"
_MAX_FRAMES_PER_BLOCK, _RESTARTS = 256, 3


@dataclass(frozen=True)
class Cluster:
    """Ray workers, each with `cpus` cores, and with one GPU if `gpus`."""

    workers: int
    cpus: int
    gpus: bool

    def run(self, work: Work, frames: pd.DataFrame) -> Iterator[Arrays]:
        """Do work on the cluster, as a `Runner`. Ray redoes a dead worker's blocks."""
        import ray

        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        size = min(len(frames) // (8 * self.workers) + 1, _MAX_FRAMES_PER_BLOCK)
        blocks = [{"start": rows.start, "stop": rows.stop} for rows in task_rows(frames, size)]
        files = {path.name: path.read_bytes() for path in work.files}
        results = ray.data.from_items(blocks, override_num_blocks=len(blocks)).map(
            _Remote,
            fn_constructor_args=([ray.put(work), ray.put(files), ray.put(frames)], self.cpus),
            compute=ray.data.ActorPoolStrategy(size=self.workers, max_tasks_in_flight_per_actor=2),
            num_cpus=self.cpus,
            num_gpus=int(self.gpus),
        )
        for batch in results.iter_batches(
            batch_size=None, batch_format="pyarrow", prefetch_batches=0
        ):
            for packed in batch["result"].to_pylist():
                if isinstance(result := pickle.loads(packed), TraplineError):
                    raise result
                yield result

    def fine_tune(self, job: "FineTuning") -> None:
        """Fine-tune on all workers. If one dies, all start again from the last saved update."""
        if import_keras().backend.backend() != "tensorflow":
            raise TraplineError("Training on several machines needs KERAS_BACKEND=tensorflow.")
        import ray
        from ray.train.tensorflow import TensorflowTrainer

        trainer = TensorflowTrainer(
            _train_on_worker,
            train_loop_config={"job": ray.put(job), "cpus": self.cpus},
            scaling_config=ray.train.ScalingConfig(
                num_workers=self.workers, use_gpu=self.gpus, resources_per_worker={"CPU": self.cpus}
            ),
            run_config=ray.train.RunConfig(
                storage_path=str(job.run / run_folder.SCRATCH / "ray"),
                failure_config=ray.train.FailureConfig(max_failures=_RESTARTS),
            ),
        )
        try:
            trainer.fit()
        except ray.train.TrainingFailedError as error:
            # When one worker stops for a reason of trapline's, the others only report its absence.
            own_reasons = re.findall(r"TraplineError: (.+)", str(error))
            cause = (own_reasons or str(error).strip().splitlines())[-1]
            raise TraplineError(f"Training on the cluster failed: {cause}") from None


class _Remote:
    """Does blocks of work on a Ray worker, where it loads the model only once."""

    def __init__(self, references: list[Any], cpus: int) -> None:
        import ray

        os.environ["TRAPLINE_THREADS"] = str(cpus)
        self._work, self._files, self._frames = ray.get(references)
        self._worker: Worker | None = None

    def __call__(self, block: dict[str, int]) -> dict[str, bytes]:
        try:
            self._worker = self._worker or self._start()
            frames = self._frames.iloc[block["start"] : block["stop"]]
            return {"result": pickle.dumps(join(run_worker(self._worker, frames)))}
        except TraplineError as error:
            return {"result": pickle.dumps(error)}

    def _start(self) -> Worker:
        self._folder = tempfile.TemporaryDirectory(prefix="trapline-")
        while self._files:
            name, contents = self._files.popitem()
            Path(self._folder.name, name).write_bytes(contents)
        worker: Worker = self._work.start(Path(self._folder.name))
        return worker


def _train_on_worker(config: dict[str, Any]) -> None:
    os.environ["TRAPLINE_THREADS"] = str(config["cpus"])
    import_keras()
    import ray
    import tensorflow as tf

    tf.get_logger().setLevel(logging.WARNING)  # Ray Train turns on every library's notes.
    strategy = tf.distribute.MultiWorkerMirroredStrategy()  # before any other use of TensorFlow
    from trapline_train.finetuning.loop import fine_tune

    job = ray.get(config["job"])
    if not (job.run / run_folder.RECORD).exists():
        raise TraplineError(f"Every machine must see the run's folder as {job.run}.")
    fine_tune(job, strategy)


@contextmanager
def connect(address: str, workers: int | None) -> Iterator[Cluster]:
    """Use the cluster at `address`, or a private one for `local`."""
    with private_ray() if address == LOCAL else nullcontext(address) as running:
        os.environ.update(QUIET)
        import ray

        # Ray Train imports TensorFlow before any of trapline's code can quieten it.
        environment = {"env_vars": {"TF_CPP_MIN_LOG_LEVEL": tensorflow_log_level()}}
        try:
            ray.init(running, logging_level=logging.ERROR, runtime_env=environment)
        except ray.exceptions.AuthenticationError:
            raise token_refused() from None
        except (ConnectionError, ValueError) as error:
            raise TraplineError(
                f"Cannot use a Ray cluster at {address} ({error}). It must be running, and this "
                "machine must be part of it: see `trapline cluster --help`."
            ) from None
        try:
            yield _divide([node["Resources"] for node in ray.nodes() if node["Alive"]], workers)
        finally:
            ray.shutdown()


def _divide(machines: list[dict[str, float]], workers: int | None) -> Cluster:
    """Share out the machines: by default to a worker per GPU or, with none, per machine."""
    gpus = int(sum(machine.get("GPU", 0) for machine in machines))
    cores = [int(machine["CPU"]) for machine in machines if machine.get("GPU" if gpus else "CPU")]
    workers = workers or gpus or len(cores)
    if not 0 < workers <= (gpus or sum(cores)):
        raise TraplineError(f"The cluster has room for {gpus or sum(cores)} workers.")
    cpus = max(1, min(cores) // math.ceil(workers / len(cores)))
    and_gpu = " and a GPU" if gpus else ""
    log.info("Using %d Ray workers, each with %d cores%s.", workers, cpus, and_gpu)
    return Cluster(workers, cpus, bool(gpus))
