"""Steps that the fixture generators share. They run on a release's source: see README.md."""

import io
import json
import lzma
import os
import sys
import tarfile
import tempfile
import zipfile
from contextlib import chdir, contextmanager
from pathlib import Path

from click.testing import CliRunner
from PIL import Image

import trapline
from trapline_harness.cli import main
from trapline_harness.synthetic import generate

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
SMALL_VIEW = ["--set=view.width=40", "--set=view.height=40"]
TINY = ["--set=backbone=tests.tiny:BACKBONE", *SMALL_VIEW]
HOLDOUT = "--holdout-season=S3"
VOTING = [
    "--recipe=inceptionv3",
    "--epochs=6",
    "--set=view.min_crop=32",
    "--set=training.batch_size=8",
]
SEASONS = ["--recipe=efficientnet-b1", "--set=training.schedule.peak=0.01"]
# A whole number of seconds, which a tar file stores exactly.
IMAGE_MTIME = 1_700_000_000

commands_by_output = {}


@contextmanager
def build_fixture(format_version):
    """Run the block in a directory that has `data`, then archive that directory."""
    with tempfile.TemporaryDirectory(prefix="trapline-fixture-") as temporary_directory:
        root = Path(temporary_directory, "stored").resolve()
        root.mkdir()
        os.environ["TRAPLINE_CACHE"] = str(root.with_name("cache"))
        with chdir(root):
            generate_small_dataset(Path("data"))
            yield
            index = {"root": str(root), "commands": commands_by_output}
            Path("fixture.json").write_text(json.dumps(index, indent=1))
            write_archive(FIXTURES / f"format-{format_version}.tar.xz")


def generate_small_dataset(directory):
    """Write the synthetic data set with 160x120 images. Its corrupt images stay corrupt."""
    generate(directory, cameras=5, bursts=6)
    for path in directory.rglob("*.JPG"):
        try:
            with Image.open(io.BytesIO(path.read_bytes())) as image:
                image.reduce(4).save(path, "JPEG", exif=image.getexif(), quality=50)
        except OSError:
            path.write_bytes(path.read_bytes()[:3000])
        os.utime(path, (IMAGE_MTIME, IMAGE_MTIME))


def run_command(*arguments):
    result = CliRunner().invoke(main, list(arguments), catch_exceptions=False)
    if result.exit_code:
        sys.exit(result.output)
    return result.stdout


def create_output(output, *arguments):
    """Run a command with `--out output`, and record it so that the tests can repeat it."""
    commands_by_output[output] = [*arguments, "--out", output]
    run_command(*commands_by_output[output])


def create_unfinished_run(loop_class):
    """Interrupt the training of `seasons` after its last step, before it saves the network."""

    def raise_interrupt(_):
        raise KeyboardInterrupt

    finish, loop_class._finish = loop_class._finish, raise_interrupt
    commands_by_output["unfinished"] = [*commands_by_output["seasons"][:-1], "unfinished"]
    CliRunner().invoke(main, commands_by_output["unfinished"])
    loop_class._finish = finish


def rewrite_zip(source, target, edit_entries):
    """Copy a zip through `edit_entries`, uncompressed, so that xz stores shared entries once."""
    with zipfile.ZipFile(source) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(target, "w") as archive:
        for name, content in edit_entries(entries).items():
            archive.writestr(zipfile.ZipInfo(name), content)


def score_template():
    template, labels = "holdout/data/submission_format.csv", "holdout/test_labels.csv"
    Path("score.json").write_text(run_command("score", template, labels, "--json"))


def record_labels(models, images="data", output_directory=Path("labels")):
    output_directory.mkdir()
    for model in models:
        table = trapline.predict(model, images)[["file_name", "label", "confidence"]]
        table.to_csv(output_directory / f"{Path(model).name}.csv", index=False)


def write_archive(path):
    def clear_owner(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    # A report's embedded images would be most of the archive, and no command reads them.
    for report in Path().glob("*/report.html"):
        if not report.with_name("survey.json").exists():
            report.unlink()
    with lzma.open(path, "wb", preset=9) as stream, tarfile.open(fileobj=stream, mode="w") as tar:
        for entry in sorted(Path().iterdir()):
            tar.add(entry, filter=clear_owner)
