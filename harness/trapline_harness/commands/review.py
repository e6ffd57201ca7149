import threading
import webbrowser
from pathlib import Path

import click

from trapline_harness import options


@click.command()
@click.argument("survey", type=options.EXISTING_FOLDER)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default any free one.")
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@options.decided_by
def review(survey: Path, port: int, no_browser: bool, by: str | None) -> None:
    """Check a survey's labels in the browser. Ctrl-C stops, and writes the tables."""
    from trapline_survey.review.server import serving
    from trapline_survey.review.session import Session

    def write() -> str:
        from trapline_harness.survey_outputs import rewrite_outputs

        return rewrite_outputs(survey)

    with Session(survey, write, by) as session:
        try:
            with serving(session, port) as (address, run):
                click.echo(f"Review at {address}")
                click.echo("Each decision is saved at once. Ctrl-C stops.", err=True)
                if not no_browser:
                    # A browser that runs in the terminal would not return.
                    threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
                run()
        finally:
            if session.has_unwritten_changes():
                click.echo(session.write())
