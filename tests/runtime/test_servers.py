"""The zip on other organizers' servers: their folders, their Pythons and their packages."""

import io
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pandas as pd
import pytest
from PIL import ExifTags, Image
from tests.helpers import TINY, read

PYTHONS = list(filter(None, os.environ.get("TRAPLINE_SERVER_PYTHONS", "").split(os.pathsep)))


def serve(archive, data, home, into="", python=sys.executable, cwd=""):
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(home / into)
    (home / "data").symlink_to(data)
    main = os.path.relpath(home / into / "main.py", home / cwd)
    result = subprocess.run([python, main], cwd=home / cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stderr


@pytest.mark.parametrize("cwd", ["", "src"])
def test_from_src_it_writes_to_the_submission_folder(head_zip, held, tmp_path, cwd):
    serve(head_zip, held / "data", tmp_path, into="src", cwd=cwd)
    assert list(tmp_path.rglob("submission.csv")) == [tmp_path / "submission/submission.csv"]


def corrupt_exif(path):
    """Rewrite an image with an EXIF block whose TIFF header has one wrong byte."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 1
    content = io.BytesIO()
    with Image.open(path) as image:
        image.save(content, "JPEG", exif=exif, dpi=(72, 72))
    assert b"Exif\0\0MM" in content.getvalue()
    path.write_bytes(content.getvalue().replace(b"Exif\0\0MM", b"Exif\0\0MX"))


@pytest.fixture(scope="module")
def competitions(cli, head_zip, held, synthetic, tmp_path_factory):
    """A zip and a server's data in each layout, with damage and a spreadsheet's habits."""
    folder = tmp_path_factory.mktemp("competitions")
    hakuna = shutil.copytree(held / "data", folder / "hakuna")
    (hakuna / "seq0000001_0000.JPG").write_bytes(b"")
    corrupt_exif(hakuna / "seq0000002_0000.JPG")
    table = read(hakuna / "test_metadata.csv")
    times = pd.to_datetime(table["datetime"]).dt.strftime("%d %b %Y %H:%M:%S")
    table = table.assign(datetime=times.mask(table.index < 4))
    table.to_csv(hakuna / "test_metadata.csv", index=False, sep=";", encoding="utf-8-sig")
    undated = shutil.copytree(hakuna, folder / "undated")
    table.drop(columns="datetime").to_csv(undated / "test_metadata.csv", index=False)

    labels = read(synthetic / "train_labels.csv").set_index("seq_id").idxmax(axis=1)
    photos = read(synthetic / "train_metadata.csv")
    photos.assign(label=photos["seq_id"].map(labels), season=photos["file_name"].str[:2]).to_csv(
        listed := folder / "list.csv", index=False
    )
    source = (listed, "--images", synthetic)
    recipe = ("--recipe=inceptionv3", "--epochs=1", "--set=finder=false", *TINY)
    cli("train", *source, "--out", folder / "run", *recipe, "--holdout-season=S3")
    cli("holdout", *source, "--season=S3", "--out", folder / "iwildcam")
    cli("pack", folder / "run", "--out", folder / "int8.zip", "--precision=int8")
    return [
        (head_zip, hakuna),
        (head_zip, undated),
        (folder / "int8.zip", folder / "iwildcam/data"),
    ]


@pytest.fixture(scope="module")
def expected_submissions(competitions, tmp_path_factory):
    directories = [tmp_path_factory.mktemp("expected") for _ in competitions]
    for (archive, data), directory in zip(competitions, directories, strict=True):
        serve(archive, data, directory)
    return [directory / "submission.csv" for directory in directories]


@pytest.mark.parametrize("python", PYTHONS)
def test_one_zip_gives_the_same_csv_on_every_python(
    competitions, expected_submissions, python, tmp_path
):
    for index, (archive, data) in enumerate(competitions):
        log = serve(archive, data, tmp_path / str(index), python=python)
        assert "Engine: LiteRT" in log and not re.search(r"\w+Warning", log), log
        actual, expected = read(tmp_path / f"{index}/submission.csv"), expected_submissions[index]
        pd.testing.assert_frame_equal(actual, read(expected), atol=1e-6)


def test_the_zip_loads_its_own_library_before_an_installed_one(head_zip, tmp_path):
    with zipfile.ZipFile(head_zip) as archive:
        archive.extractall(tmp_path)
    code = "from trapline.models.litert import find_library; print(find_library())"
    library = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert library.strip() == str(tmp_path / "engine/linux-x86_64/libLiteRt.so")


@pytest.mark.parametrize(("processor", "elf_machine"), [("x86_64", 62), ("aarch64", 183)])
def test_the_zip_bundles_the_library_of_one_processor(
    cli, head_run, tmp_path, processor, elf_machine
):
    cli("pack", head_run, "--out", tmp_path / "a.zip", "--processor", processor)
    directory = f"engine/linux-{processor}"
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        names = [name for name in archive.namelist() if name.startswith("engine/linux")]
        assert names == [f"{directory}/LICENSE", f"{directory}/libLiteRt.so"]
        assert b"Apache License" in archive.read(names[0])
        assert archive.read(names[1])[18] == elf_machine
