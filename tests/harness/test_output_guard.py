"""An output replaces only an earlier output of its kind, and changes how nothing else is read."""

import os
import shutil
from fnmatch import fnmatch
from pathlib import Path

import click
import pytest
from tests.helpers import TINY, photo, read, zip_of
from tests.stored_work import FORMAT_VERSIONS, extract_fixture

from trapline_harness import output_kinds
from trapline_harness.cli import main
from trapline_harness.output_guard import OutputPath
from trapline_train.datasets.reading import read_dataset

SCORE = ("score", "submission.csv", "holdout/test_labels.csv")
SMOKE = ("smoke", "default.zip", "--data=holdout/data", "--engine=process")
# The arguments that precede each output option, with paths in the fixture of stored work.
FILE_OUTPUTS = {
    "check --out": ("check", "data"),
    "pack --notebook": ("pack", "default", "--out=new.zip"),
    "pack --out": ("pack", "default"),
    "score --losses": SCORE,
    "score --report": SCORE,
    "submit --out": ("submit", "default.zip", "holdout/data"),
}
DIRECTORY_OUTPUTS = {
    "cv --out": ("cv", "data", *TINY),
    "demo --out": ("demo",),
    "ensemble --out": ("ensemble", "data"),
    "export --out": ("export", "default"),
    "holdout --out": ("holdout", "data", "--season=S3"),
    "predict --out": ("predict", "default", "data"),
    "smoke --out": SMOKE,
    "sort --out": ("sort", "survey", "--with-unchecked"),
    "train --out": ("train", "data", *TINY),
}
OUTPUTS = FILE_OUTPUTS | DIRECTORY_OUTPUTS
EARLIER_OUTPUTS = {
    "check --out": "problems.csv",
    "pack --out": "int8.zip",
    "score --losses": "losses.csv",
    "score --report": "report.html",
    "cv --out": "cv",
    "export --out": "export",
    "holdout --out": "holdout",
    "predict --out": "voting-survey",
    "train --out": "voting",
}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(directory := extract_fixture(FORMAT_VERSIONS[-1], tmp_path / "stored"))
    return directory


def get_file_versions():
    statistics = {path: path.lstat() for path in Path().rglob("*")}
    return {path: (stat.st_ino, stat.st_mtime_ns) for path, stat in statistics.items()}


@pytest.fixture
def assert_refused(cli):
    def run_refused_command(output, *paths, arguments=None, cause=""):
        option, expected = output.split()[1], get_file_versions()
        for path in paths:
            message = cli(*(arguments or OUTPUTS[output]), option, path, fails=True).stderr
            assert message.startswith(f"Error: {option} {path}") and cause in message
        assert get_file_versions() == expected

    return run_refused_command


def list_parameters(command=main, command_name=""):
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from list_parameters(command.get_command(context, name), name)
    for parameter in command.params:
        yield f"{command_name} {parameter.opts[0]}", parameter


def test_every_output_option_is_guarded_and_tested():
    """A path that need not exist is an output, and so is any option named like one."""
    outputs = {
        name: parameter.type
        for name, parameter in list_parameters()
        if (isinstance(parameter.type, click.Path) and not parameter.type.exists)
        or isinstance(parameter.type, click.File)
        or " --out" in name
    }
    assert [name for name in outputs if not isinstance(outputs[name], OutputPath)] == []
    assert outputs.keys() == OUTPUTS.keys()


@pytest.mark.parametrize("output", FILE_OUTPUTS)
def test_other_files_are_not_replaced(assert_refused, output):
    zip_of(Path("images.zip"), {"a.jpg": "pixels"})
    zip_of(Path("competitor.zip"), {"main.py": "", "model/weights.pt": ""})
    Path("notes.html").write_text("<!doctype html>\n<title>Mine against theirs</title>")
    shutil.copy("survey/report.html", "survey-report.html")
    shutil.copy("data/train_labels.csv", "answers.csv")
    shutil.copy("holdout/data/submission_format.csv", "template.csv")
    read("submission.csv").round(4).to_csv("rounded.csv", index=False)
    paths = [
        *("images.zip", "competitor.zip", "notes.html", "survey-report.html", "species.txt"),
        *("answers.csv", "template.csv", "rounded.csv", "data/train_labels.csv", "voting/run.json"),
        *("default/head.npz", "reviewed-survey/decisions.sqlite", "cv/predictions.csv"),
        *(
            EARLIER_OUTPUTS[name]
            for name in EARLIER_OUTPUTS.keys() & FILE_OUTPUTS.keys() - {output}
        ),
    ]
    assert_refused(output, *paths)


@pytest.mark.parametrize("output", DIRECTORY_OUTPUTS)
def test_directories_of_other_commands_are_refused(assert_refused, output):
    other_outputs = EARLIER_OUTPUTS.keys() & DIRECTORY_OUTPUTS.keys() - {output}
    assert_refused(output, *(EARLIER_OUTPUTS[name] for name in other_outputs))


@pytest.mark.parametrize("output", OUTPUTS)
def test_new_entries_that_stored_work_would_read_are_refused(assert_refused, output):
    paths = ("unfinished/manifest.json", "voting/checkpoints/03-S3", "survey/project.toml")
    assert_refused(output, *paths, "survey/saved/new", "cv/fold-1", "labels/survey.json")


@pytest.mark.parametrize("output", FILE_OUTPUTS)
def test_new_files_that_a_dataset_would_read_are_refused(assert_refused, output):
    tables = ("data/test_metadata.csv", "data/megadetector.json", "holdout/data/test_labels.csv")
    assert_refused(output, *tables, "data/S1/new.jpg", cause="would be read as")


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_input_is_not_replaced_under_another_name(assert_refused, link):
    link("default.zip", "alias.zip")
    assert_refused("submit --out", "default.zip", "alias.zip", cause="is also an input")
    # This template has the content of an earlier output.
    (template := Path("holdout/data/submission_format.csv")).unlink()
    link(Path("submission.csv").resolve(), template)
    assert_refused("submit --out", "submission.csv", cause="is also an input")


def test_base_run_is_not_an_output(assert_refused):
    arguments = ("train", "data", "--on-top-of=voting")
    assert_refused("train --out", "voting", arguments=arguments, cause="is also an input")


def test_path_that_cannot_be_written_is_refused(assert_refused):
    Path("dangling").symlink_to("unmounted/a.csv")
    os.mkfifo("pipe")
    assert_refused("check --out", "dangling", "pipe", "species.txt/a.csv")


def test_two_options_cannot_name_one_path(cli):
    Path("alias").symlink_to("labels")
    for report in ("labels/a", "alias/a", "labels/a/b.html"):
        message = cli(*SCORE, "--losses=labels/a", "--report", report, fails=True).stderr
        assert "overlap" in message and not Path("labels/a").exists()


@pytest.mark.parametrize("classes", [("zebra", "lion"), ("Reh", "Dachs")])
def test_nothing_is_added_to_a_directory_per_species_dataset(cli, assert_refused, classes):
    for index in range(8):
        photo(Path(f"classes/{classes[index % 2]}/{index}.jpg"), seed=index)
    Path("alias").symlink_to("classes")
    arguments = ("holdout", "classes", "--locations=a")
    paths = ("classes/held", "alias/held", f"classes/{classes[0]}/held")
    assert_refused("holdout --out", *paths, arguments=arguments, cause="inside the data set")
    assert_refused("check --out", "classes/problems.csv", arguments=("check", "classes"))
    if "zebra" in classes:  # English names identify the data set even where it is not an input.
        assert_refused("sort --out", "classes", "classes/sorted")
        assert_refused("demo --out", "classes", arguments=("demo", "--data-only"))
        assert_refused("score --losses", "classes/losses.csv")
    cli("export", "default", "--out=classes/export")
    assert set(read_dataset(Path("classes")).labels) == set(classes)


def test_a_few_animal_albums_do_not_make_their_parent_a_dataset(cli):
    for album in ("cats", "dogs", "dog walk", "2021", "wedding"):
        photo(Path(f"albums/{album}/1.jpg"))
    cli(*SCORE, "--losses=albums/losses.csv")
    assert Path("albums/losses.csv").is_file()


@pytest.mark.parametrize(
    ("output", "path"),
    [
        ("check --out", "data/problems.csv"),
        ("pack --notebook", "default/kaggle.ipynb"),
        ("pack --out", "default/submission.zip"),
        ("score --losses", "holdout/losses.csv"),
        ("score --report", "smoke/report.html"),
        ("submit --out", "holdout/data/submission.csv"),
        ("export --out", "default/export"),
        ("holdout --out", "data/held"),
        ("predict --out", "data/survey"),
        ("sort --out", "survey/sorted"),
    ],
)
def test_output_beside_other_work_is_written_and_repeated(cli, output, path):
    Path("smoke").mkdir()
    Path("smoke/log.txt").touch()
    shutil.copy("default/manifest.json", "smoke")
    for _ in range(2):
        cli(*OUTPUTS[output], output.split()[1], path)
    assert Path(path).exists() and len(read_dataset(Path("data")).frames) == 270


def test_submit_does_not_replace_the_submission_of_a_smoke_test(cli, assert_refused):
    Path("log.txt").touch()  # The user's own log does not make this the output of `smoke`.
    cli(*OUTPUTS["submit --out"], "--out=submission.csv")
    shutil.copy("default/manifest.json", ".")
    assert_refused("submit --out", "submission.csv", cause="the output of `smoke`")


def test_json_file_of_another_program_is_not_a_marker(assert_refused):
    Path("labels/run.json").write_text('{"name": "my experiment"}')
    assert_refused("train --out", "labels", cause="already holds other files")


def test_empty_file_is_replaced(cli):
    Path("temporary").touch()
    cli(*SCORE, "--losses=temporary")
    assert len(read("temporary")) == 30


def test_submission_of_categories_is_recognized_only_by_its_record():
    rows = "".join(f"{index},{index % 3}\n" for index in range(9))
    (path := Path("categories.csv")).write_text(f"Id,Category\n{rows}")
    assert not output_kinds.SUBMISSION_CSV.matches(path)
    output_kinds.record_submission(path)
    assert output_kinds.SUBMISSION_CSV.matches(path)
    path.write_text(f"Id,Category\n{rows}9,1\n")
    assert not output_kinds.SUBMISSION_CSV.matches(path)


def test_ensemble_does_not_replace_a_zip_that_pack_wrote(assert_refused):
    Path("plan.toml").write_text('[[models]]\nrecipe = "efficientnet-b1"\n')
    Path("mine").mkdir()
    shutil.copy("default.zip", "mine/submission.zip")
    arguments = ("ensemble", "data", "--plan=plan.toml", *TINY)
    assert_refused("ensemble --out", "mine", arguments=arguments, cause="not this ensemble's")


@pytest.mark.parametrize("kind", output_kinds.MARKED_DIRECTORIES, ids=lambda kind: kind.marker)
def test_reserved_names_cover_the_stored_files(kind):
    directories = list(filter(kind.matches, Path().iterdir()))
    names = {entry.name for directory in directories for entry in directory.glob("[!.]*")}
    # A holdout's data/ is guarded as a data set, where `submit` may write.
    unreserved = {
        name for name in names if not any(fnmatch(name, glob) for glob in kind.reserved_names)
    }
    assert directories and unreserved <= {"data"}
