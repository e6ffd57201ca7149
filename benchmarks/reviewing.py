"""How much checking in the queue's order gains over a random order."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.accuracy_estimate import predict_from_names
from benchmarks.measure import Bench, show
from benchmarks.simulated_users import ANSWERS_PER_REFIT, Simulation

QUEUE_RUN_COUNT, RANDOM_RUN_COUNT, CHECKED_FRACTIONS = 10, 3, (0.1, 0.2, 0.3, 0.5)


def simulate_review(run: Simulation, by_queue: bool) -> dict[str, float]:
    """Return the accuracy at each of `CHECKED_FRACTIONS`, and the answers to see every species."""
    burst_count, answer_count, results = len(run.y_true), 0, {}
    shuffled = run.rng.permutation(burst_count)
    for fraction in CHECKED_FRACTIONS:
        while size := min(ANSWERS_PER_REFIT, int(fraction * burst_count) - answer_count):
            run.save_singly((run.guesses.queue if by_queue else shuffled[answer_count:])[:size])
            run.update_predictions()
            answer_count += size
            if set(run.ledger.decided.labels) == set(run.y_true):
                results.setdefault("answer_count", answer_count)
        results[f"{fraction:.0%}"] = np.mean(run.is_correct | run.ledger.decided.checked_bursts)
    return {"answer_count": np.nan} | results


def reviewing(bench: Bench) -> None:
    """Each run draws another random sample."""
    for name in ("caltech", "serengeti"):
        snapshot, y_true = predict_from_names(bench, name)
        means = []
        for by_queue, run_count in ((True, QUEUE_RUN_COUNT), (False, RANDOM_RUN_COUNT)):
            results = []
            for seed in range(run_count):
                with TemporaryDirectory(dir=bench.out) as directory:
                    run = Simulation(Path(directory), snapshot, y_true, seed)
                    results.append(simulate_review(run, by_queue))
            means.append(pd.DataFrame(results).mean())
        queued, shuffled = means
        rows = [(key, f"{queued[key]:.1%}", f"{shuffled[key]:.1%}") for key in queued.index[1:]]
        show((f"{name.title()}, checked", "Right, by the queue", "In random order"), rows)
        print(
            f"Answers until every species is seen: {queued['answer_count']:.0f}; "
            f"in random order {shuffled['answer_count']:.0f}.\n"
        )
