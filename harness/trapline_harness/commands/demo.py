import shlex
from pathlib import Path

import click

from trapline_harness import options, output_kinds
from trapline_harness.output_guard import check_output, output_option


@click.command()
@output_option("--out", output_kinds.PARENT_DIRECTORY, default="trapline-demo", show_default=True)
@options.engine
@click.option("--data-only", is_flag=True, help="Only write the data set, as OUT/synthetic.")
@click.pass_context
def demo(context: click.Context, out: Path, engine: str, data_only: bool) -> None:
    """Run the whole chain on a small synthetic data set."""
    from trapline_harness.synthetic import generate
    from trapline_train.datasets.competition import TRAIN_LABELS
    from trapline_train.storage.locks import claim_folder

    check_output("--out", out / "synthetic", output_kinds.SYNTHETIC_DATA)
    if not data_only:
        claim_folder(out / "demo.json", {})
    data, run, held, archive = (
        out / "synthetic",
        out / "run",
        out / "holdout",
        out / "submission.zip",
    )
    if not (data / TRAIN_LABELS).exists():
        claim_folder(data / ".demo.json", {})
        generate(data)
    if data_only:
        return
    answers, labels = out / "smoke" / "submission.csv", held / "test_labels.csv"
    smoke_options = ("--engine", engine, "--full-size", "data")  # There is no larger test set.
    root = context.find_root()
    assert isinstance(root.command, click.Group)
    for step in (
        ("train", data, "--out", run, "--recipe", "demo", "--holdout-season", "S3"),
        ("pack", run, "--out", archive),
        ("holdout", data, "--season", "S3", "--with-detections", "--out", held),
        ("smoke", archive, "--data", held / "data", "--out", answers.parent, *smoke_options),
        ("predict", run, data, "--out", out / "survey"),
        ("score", answers, labels, "--run", run, "--report", out / "report.html"),
    ):
        name, *arguments = map(str, step)
        click.secho(f"\n$ trapline {shlex.join([name, *arguments])}", bold=True, err=True)
        command = root.command.get_command(root, name)
        assert command
        with command.make_context(name, arguments, root) as own:
            command.invoke(own)
    click.echo(f"\nTo try checking labels: trapline review {shlex.quote(str(out / 'survey'))}")
    click.echo("The data is synthetic: this shows that the chain works, and nothing of accuracy.")
