"""What int8 costs `inceptionv3` at new cameras, on the folds that its own benchmark trained."""

import numpy as np

from benchmarks.measure import Bench, show
from benchmarks.new_cameras import SETS, folded
from trapline.prediction.pipeline import predict_frames
from trapline.prediction.template import UNSEEN_LABEL_PROBABILITY
from trapline_train.evaluation.metrics import row_losses
from trapline_train.storage.forms import in_precision
from trapline_train.storage.scratch import scratch_folder
from trapline_train.storage.stored_models import open_model


def precision(bench: Bench) -> None:
    rows = []
    for name in SETS:
        (dataset, folds), losses = folded(bench, name), {"float32": [], "int8": []}
        for number, fold in enumerate(np.unique(folds), 1):
            held = dataset.subset(folds == fold)
            with open_model(bench.out / f"inceptionv3-{name}/fold-{number}") as model:
                assert not set(held.frames["location"]) & {
                    at for _, at in model.manifest.trained_cells()
                }
                for form, own in losses.items():
                    with scratch_folder("trapline-bench-") as scratch:
                        answers = predict_frames(
                            in_precision(model, form, scratch), held.frames
                        ).sequences
                    answers = answers.reindex(
                        columns=held.labels, fill_value=UNSEEN_LABEL_PROBABILITY
                    )
                    own += row_losses(
                        held.sequence_labels().to_numpy(), answers.to_numpy()
                    ).tolist()
        exact, rough = map(np.mean, losses.values())
        rows.append((name.title(), f"{exact:.4f}", f"{rough:.4f}", f"{rough / exact - 1:+.1%}"))
    show(("AggLogLoss", "float32", "int8", "Change"), rows)
