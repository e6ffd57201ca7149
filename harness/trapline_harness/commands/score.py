import json
from pathlib import Path

import click

from trapline_harness import options, output_kinds
from trapline_harness.output_guard import output_option


@click.command()
@click.argument("submission", type=options.EXISTING_FILE)
@click.argument("labels", type=options.EXISTING_FILE)
@options.as_json
@click.option("--run", type=options.EXISTING, help="The run or zip that made the submission.")
@output_option("--report", output_kinds.SCORE_REPORT, help="Write an HTML report to this file.")
@output_option("--losses", output_kinds.LOSSES_CSV, help="Write each sequence's loss to this CSV.")
def score(
    submission: Path,
    labels: Path,
    as_json: bool,
    run: Path | None,
    report: Path | None,
    losses: Path | None,
) -> None:
    """Score a submission as its competition would."""
    from trapline.system.console import log
    from trapline_harness import answer_scoring
    from trapline_harness.scoring import evaluate, with_photos, write_losses
    from trapline_harness.summaries import describe_scores
    from trapline_train.evaluation.figures import figures_of

    answers = answer_scoring.read_answers(submission, labels)
    if answers and answers.are_counts:
        if report or run:
            raise click.UsageError(f"{'--report' if report else '--run'} does not apply to counts.")
        if losses:
            answer_scoring.write_count_losses(losses, answers)
        scores = answer_scoring.score_counts(answers)
        click.echo(json.dumps(scores) if as_json else answer_scoring.format_count_scores(scores))
        return
    evaluation = evaluate(submission, labels, run, answers)
    figures = figures_of(evaluation)
    if answers and answers.may_be_counts:
        figures["mean_absolute_error"] = float(answers.compute_absolute_errors().mean())
        figures["leaderboard"] = None
    if evaluation.caveat:
        log.warning("%s", evaluation.caveat)
        figures["warning"] = evaluation.caveat
    if losses:
        write_losses(losses, evaluation)
    if report:
        from trapline_harness.report.labelled import write_labelled_report

        write_labelled_report(report, with_photos(evaluation, labels))
        log.info("The report is %s", report)
    click.echo(json.dumps(figures) if as_json else describe_scores(figures))
