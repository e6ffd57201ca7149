from pathlib import Path

import click

from trapline_harness import options, output_kinds
from trapline_harness.output_guard import output_option


@click.command()
@click.argument("survey", type=options.EXISTING_FOLDER)
@output_option("--out", output_kinds.SORTED_IMAGES, required=True)
@click.option("--link", is_flag=True, help="Link to the originals, in place of copying them.")
@click.option("--with-people", is_flag=True, help="Include every photo, also of people.")
@click.option(
    "--with-unchecked",
    is_flag=True,
    help="Include unchecked photos that no detector or model has screened for people.",
)
@click.option("--only-checked", is_flag=True, help="Leave out what no person has checked.")
def sort(
    survey: Path, out: Path, link: bool, with_people: bool, with_unchecked: bool, only_checked: bool
) -> None:
    """Copy a survey's photos into folders by label and camera, with tags for digiKam."""
    from trapline_survey.exports.sorting import sort_photos
    from trapline_survey.opening import open_survey
    from trapline_survey.survey import conclude_survey

    if with_unchecked and only_checked:
        raise click.UsageError("--with-unchecked and --only-checked exclude each other.")
    results = conclude_survey(open_survey(survey), survey)
    click.echo(sort_photos(results, out, link, with_people, only_checked, with_unchecked))
