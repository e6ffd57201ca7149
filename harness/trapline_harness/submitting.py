"""Answering a competition's template on this computer, as the zip does on a server."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from trapline.io.tables import write_table
from trapline.models.model import Model
from trapline.prediction.pipeline import predict_frames
from trapline.prediction.template import count_unpredicted, fill_template, read_task
from trapline.prediction.work import Runner
from trapline_harness.output_kinds import SUBMISSION_FLOAT_FORMAT, record_submission
from trapline_schema.errors import TraplineError
from trapline_train.runs.assembly import assemble
from trapline_train.runs.ensemble import Blend, Part
from trapline_train.storage.cache import cache_folder
from trapline_train.storage.saved_results import saving_in
from trapline_train.storage.scratch import scratch_folder
from trapline_train.storage.stored_models import model_digest, open_model, write_manifest


def write_submission(blend: Blend, data: Path, out: Path, runner: Runner) -> str:
    """Write the CSV, and say what was written. A repeat resumes, from the cache."""
    with _opened(blend) as model:
        task = read_task(data, model.manifest)
        store = cache_folder("submissions", model_digest(model), str(data.resolve()))
        predictions = predict_frames(model, task.frames, runner, saving_in(store))
    write_table(out, fill_template(task, predictions, model.manifest), SUBMISSION_FLOAT_FORMAT)
    record_submission(out)
    unpredicted = count_unpredicted(task, predictions)
    caveat = f"; {unpredicted:,} of them hold only the priors" if unpredicted else ""
    return f"Wrote {len(task.ids):,} rows to {out}{caveat}"


@contextmanager
def _opened(blend: Blend) -> Iterator[Model]:
    with ExitStack() as held:
        models = [held.enter_context(open_model(part.folder)) for part in blend.parts]
        if blend == Blend([Part(blend.parts[0].folder)]):
            yield models[0]
            return
        if any(len(model.manifest.members) > 1 for model in models):
            raise TraplineError("A zip of several runs is used as it was packed, with no weights.")
        scratch = held.enter_context(scratch_folder("trapline-blend-"))
        model = assemble(blend, models, scratch / "model")
        write_manifest(model.folder, model.manifest)
        yield model
