"""Tables of the Serengeti's size, generated at random."""

import json
from pathlib import Path

from benchmarks.measure import TRAPLINE, Bench, call, measure, show

SEQUENCES, FRAMES, SCORED, COCO_IMAGES = 2_500_000, 6_700_000, 200_000, 3_000_000


def generate(folder: str) -> None:
    import numpy as np
    import pandas as pd

    from trapline_train.datasets.serengeti import SERENGETI_LABELS

    out, random, labels = Path(folder), np.random.default_rng(0), list(SERENGETI_LABELS)
    number = pd.Series(np.arange(SEQUENCES))
    season, site = (
        "S" + (number // 250_000 + 1).astype("str"),
        "C" + (number // 1100 % 225).astype("str"),
    )
    ids = "SER_" + season + "#" + site + "#1#" + number.astype("str")
    times = (pd.Timestamp(2010, 1, 1) + pd.to_timedelta(number * 100, "s")).astype("str")
    of = np.sort(np.append(number, random.integers(SEQUENCES, size=FRAMES - SEQUENCES)))
    stem = (season + "/" + site + "/" + site + "_R1/" + season + "_" + site + "_R1_IMAG")[of]
    files = stem.reset_index(drop=True) + pd.Series(np.arange(FRAMES)).astype("str") + ".JPG"
    metadata = pd.DataFrame(
        {"file_name": files.array, "seq_id": ids[of].array, "datetime": times[of].array}
    )
    metadata.to_csv(out / "train_metadata.csv", index=False)
    present = np.eye(54, dtype=np.uint8)[random.integers(54, size=SEQUENCES)]
    truth = pd.DataFrame(present, pd.Index(ids, name="seq_id"), labels)
    truth.to_csv(out / "train_labels.csv")
    truth[:SCORED].to_csv(out / "labels.csv")
    answers = pd.DataFrame(random.dirichlet(np.ones(54), SCORED), truth.index[:SCORED], labels)
    answers.to_csv(out / "submission.csv", float_format="%.7g")
    with (out / "coco.draft").open("w") as file:
        categories = [{"id": at, "name": name} for at, name in enumerate(labels)]
        file.write(f'{{"categories": {json.dumps(categories)}')
        for key in ("images", "annotations"):
            file.write(f', "{key}": [')
            for at, name, sequence, time in metadata[:COCO_IMAGES].itertuples():
                record = {
                    "id": name[:-4],
                    "seq_id": sequence,
                    "datetime": time,
                    "location": name.split("/")[1],
                }
                record |= {
                    "file_name": name,
                    "width": 2048,
                    "height": 1536,
                    "frame_num": 1,
                    "corrupt": False,
                }
                if key == "annotations":
                    record |= {
                        "image_id": name[:-4],
                        "category_id": at % 54,
                        "subject_id": f"ASG{at:07}",
                    }
                file.write(("," if at else "") + json.dumps(record, indent=4))
            file.write("]")
        file.write("}")
    (out / "coco.draft").rename(out / "coco.json")


def prepare(data: str) -> None:
    from trapline.data.sequences import event_numbers
    from trapline_train.datasets.dataset import learn_bursts
    from trapline_train.datasets.reading import read_dataset
    from trapline_train.datasets.splits import split_for_validation

    dataset = read_dataset(Path(data))
    event_numbers(dataset.frames)
    learn_bursts(dataset.frames)
    dataset.priors()
    split_for_validation(dataset, seed=0)


def tables(bench: Bench) -> None:
    folder = bench.out / "tables"
    if not (coco := folder / "coco.json").exists():
        folder.mkdir(exist_ok=True)
        call("tables:generate", folder)
    results = {
        f"Read, validate, group and split {FRAMES:,} frames and {SEQUENCES:,} x 54 labels": call(
            "tables:prepare", folder
        ),
        f"The same from {coco.stat().st_size / 1e9:.1f} GB of COCO, {COCO_IMAGES:,} images": call(
            "tables:prepare", coco
        ),
        f"`trapline score`, {SCORED:,} x 54": measure(
            *TRAPLINE, "score", folder / "submission.csv", folder / "labels.csv"
        ),
        "`trapline --help`": measure(*TRAPLINE, "--help"),
    }
    rows = [
        (name, f"{each.seconds:.2f}", f"{each.gigabytes:.2f}") for name, each in results.items()
    ]
    show(("Job", "Seconds", "Peak GB"), rows)
