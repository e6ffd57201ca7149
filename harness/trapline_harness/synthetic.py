"""A small synthetic data set in the Hakuna layout. Its drawn animals say nothing of real ones."""

import io
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import ExifTags, Image, ImageDraw, ImageEnhance

from trapline.data.frames import Box
from trapline.data.labels import EMPTY
from trapline.io.tables import write_table
from trapline_train.datasets.competition import TRAIN_LABELS, TRAIN_METADATA
from trapline_train.datasets.detection_files import detection_record, write_detections
from trapline_train.datasets.serengeti import SERENGETI_LABELS

SIZE = WIDTH, HEIGHT = 640, 480
FRAMES_PER_BURST, EMPTY_SHARE, DAMAGED_EVERY = 3, 0.6, 71
# Coat, markings, length in pixels, and how far the neck reaches up.
ANIMALS = {
    "elephant": ((120, 118, 125), None, 210, 0.05),
    "giraffe": ((225, 165, 60), "spots", 130, 0.9),
    "guineafowl": ((35, 45, 110), "spots", 55, 0.3),
    "zebra": ((240, 240, 235), "stripes", 140, 0.3),
}


def generate(
    folder: Path, seasons: int = 3, cameras: int = 6, bursts: int = 10, seed: int = 0
) -> None:
    """Write the data set into `folder`, with `bursts` for each camera and season."""
    random = np.random.default_rng(seed)
    metadata: list[tuple[str, str, datetime]] = []
    labels, detections = {}, []
    for season, camera in np.ndindex(seasons, cameras):
        name, site = f"S{season + 1}", f"C{camera + 1:02}"
        scenery = _scenery(camera, season)
        time = datetime(2020 + season, 6, 1)
        for burst in range(bursts):
            time += timedelta(minutes=int(random.integers(5, 1500)))
            sequence = f"SYN_{name}#{site}#1#{burst + 1}"
            count = random.choice(3, p=[EMPTY_SHARE, 0.97 - EMPTY_SHARE, 0.03])
            species = [str(each) for each in random.choice(list(ANIMALS), count, replace=False)]
            labels[sequence] = [int(label in (species or [EMPTY])) for label in SERENGETI_LABELS]
            places = random.uniform((40, 250), (380, 340), (count, 2))
            for frame in range(FRAMES_PER_BURST):
                image = scenery.copy()
                boxes = tuple(
                    _draw_animal(image, animal, x + 70 * frame, y)
                    for animal, (x, y) in zip(species, places, strict=True)
                    if x + 70 * frame < 470
                )
                number = burst * FRAMES_PER_BURST + frame + 1
                file = f"{name}/{site}/{site}_R1/{name}_{site}_R1_IMAG{number:04}.JPG"
                photo = _expose(image, time + timedelta(seconds=frame))
                metadata.append((file, sequence, time))
                detections.append(detection_record(file, boxes))
                if len(metadata) % DAMAGED_EVERY == 0:
                    damage = (b"", photo[: len(photo) // 3], b"not a photo")
                    photo = damage[len(metadata) // DAMAGED_EVERY % 3]
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                (folder / file).write_bytes(photo)
    (folder / "SYNTHETIC.txt").write_text(f"{__doc__}\n")
    write_detections(folder / "detections.json", detections)
    columns = ["file_name", "seq_id", "datetime"]
    write_table(folder / TRAIN_METADATA, pd.DataFrame(metadata, columns=columns))
    table = pd.DataFrame.from_dict(labels, "index", columns=list(SERENGETI_LABELS))
    write_table(folder / TRAIN_LABELS, table.rename_axis("seq_id").reset_index())


def _scenery(camera: int, season: int) -> Image.Image:
    random = np.random.default_rng(camera)
    ground = np.array([140 + 15 * (season % 3), 145, 75]) + random.normal(0, 9, (60, 80, 1))
    ground[: random.integers(14, 24)] = (150, 190, 225)
    image = Image.fromarray(ground.clip(0, 255).astype(np.uint8)).resize(SIZE)
    draw = ImageDraw.Draw(image)
    for x, y, reach in random.uniform((0, 70, 30), (WIDTH, 170, 70), (4, 3)):
        draw.line((x, y, x, y + 1.6 * reach), (80, 55, 35), 8)
        draw.ellipse((x - reach, y - reach / 3, x + reach, y + reach / 3), (50, 95, 45))
    draw.text((8, HEIGHT - 18), "SYNTHETIC", "white")
    return image


def _draw_animal(image: Image.Image, species: str, x: float, y: float) -> Box:
    coat, markings, length, neck = ANIMALS[species]
    draw, depth = ImageDraw.Draw(image), length * 0.4
    head_x, head_y, head = x + 0.9 * length, y - neck * length, length * 0.1
    for leg in (0.12, 0.25, 0.6, 0.72):
        draw.line((x + leg * length, y + depth / 2, x + leg * length, y + 1.6 * depth), coat, 9)
    draw.line((x + 0.7 * length, y + depth / 2, head_x, head_y), coat, int(1.4 * head))
    draw.ellipse((x, y, x + 0.85 * length, y + depth), coat)
    draw.ellipse((head_x - head, head_y - head, head_x + head, head_y + head), coat)
    for step, along in enumerate(np.linspace(x + 0.12 * length, x + 0.72 * length, 7)):
        if markings == "stripes":
            draw.line((along, y + 0.1 * depth, along, y + 0.9 * depth), "black", 5)
        elif markings == "spots":
            spot = (along, y + depth * (0.35 + 0.3 * (step % 2)))
            draw.circle(spot, length / 25, "white" if sum(coat) < 300 else (110, 60, 20))
    top, bottom = head_y - head, min(y + 1.6 * depth, HEIGHT)
    return Box(
        x / WIDTH, top / HEIGHT, min(length, WIDTH - x) / WIDTH, (bottom - top) / HEIGHT, 0.9
    )


def _expose(image: Image.Image, time: datetime) -> bytes:
    if not 6 <= time.hour < 19:
        image = ImageEnhance.Brightness(image.convert("L")).enhance(0.45)
    exif, photo = Image.Exif(), io.BytesIO()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{time:%Y:%m:%d %H:%M:%S}"
    image.save(photo, "JPEG", exif=exif, quality=85)
    return photo.getvalue()
