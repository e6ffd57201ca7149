import os
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import av
import numpy as np
import pandas as pd
from PIL import ExifTags, Image

from trapline.data.frames import make_frames
from trapline_train.datasets.dataset import Dataset

ROOT = Path(__file__).parents[1]
TINY_SETTINGS = ["backbone=tests.tiny:BACKBONE", "view.width=40", "view.height=40"]
TINY = [word for setting in TINY_SETTINGS for word in ("--set", setting)]
TRAPLINE = [sys.executable, "-m", "trapline_harness"]
# Every result gets a file of its own, however fast the machine is.
SAVING_OFTEN = (
    "from trapline_train.storage import saved_results; saved_results._SAVE_WITHIN_SECONDS = 0; "
    "import trapline_harness.__main__"
)


def photo(path, colour=None, taken=None, size=(160, 120), tag="DateTimeOriginal", seed=0):
    """A plain colour, or else blobs drawn from `seed`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    blobs = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    image = Image.new("RGB", size, colour) if colour else Image.fromarray(blobs).resize(size)
    exif = Image.Exif()
    if taken:
        holder = exif if tag == "DateTime" else exif.get_ifd(ExifTags.IFD.Exif)
        holder[ExifTags.Base[tag]] = taken
    image.save(path, "JPEG", exif=exif, quality=92)
    return path


def frames_of(sequences, times=None, locations="", seasons="", paths=None):
    ids = pd.Series([f"{at:06}" for at in range(len(sequences))])
    columns = [each if isinstance(each, str) else pd.Series(each) for each in (locations, seasons)]
    times = pd.Series(pd.to_datetime(times or [None] * len(ids))).astype("datetime64[us]")
    paths = pd.Series(map(str, paths)) if paths else ids
    return make_frames(ids, paths, pd.Series(sequences).astype("str"), times, *columns)


def dataset_of(frames, labels_by_row, labels):
    targets = np.eye(len(labels), dtype=np.uint8)[
        np.asarray(labels_by_row)[frames["id"].astype(int)]
    ]
    return Dataset(Path("data"), "test", frames, tuple(labels), targets, multi_label=False)


def read(path):
    return pd.read_csv(path, encoding="utf-8-sig", keep_default_na=False, na_values=[""])


def zip_of(path, entries):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in entries.items():
            archive.writestr(name, text)
    return path


def run_main(archive, data, folder):
    """Unpack and start a zip as the server does, without the smoke test's isolation."""
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(folder)
    (folder / "data").symlink_to(data)
    command = [sys.executable, "-X", "importtime", "main.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def start(*arguments, program=TRAPLINE, **environment):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    command = [*program, *map(str, arguments)]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def finish(process):
    output, _ = process.communicate(timeout=600)
    assert process.returncode == 0, output
    return output


def kill_when(process, condition):
    while not condition():
        assert process.poll() is None, (
            f"it ended before it could be killed: {process.stdout.read()}"
        )
        time.sleep(0.005)
    process.kill()
    process.communicate()


def imported_modules(log):
    """From the log of `run_main`, where nested imports are indented."""
    lines = (line for line in log.splitlines() if line.startswith("import time:"))
    return {line.rpartition("|")[2].strip() for line in lines}


def clip(path, images, codec="libx264", taken=None, frames_each=10, **options):
    """A video that shows each image for a while."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        if taken:
            container.metadata["date" if codec == "mjpeg" else "creation_time"] = taken
        stream = container.add_stream(codec, 10, options)
        context = stream.codec_context
        context.width, context.height = images[0].size
        context.pix_fmt, context.bit_rate = "yuvj420p" if codec == "mjpeg" else "yuv420p", 2_000_000
        for image in images:
            for _ in range(frames_each):
                container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return path
