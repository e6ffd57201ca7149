"""The report after `predict`: what was seen, where and when, and what a person should check."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from trapline.arrays import Flags
from trapline.data.labels import is_wildlife
from trapline.system.hardware import cpu_count
from trapline.system.progress import format_duration
from trapline.system.threads import in_threads
from trapline_harness.report.charts import draw_charts
from trapline_harness.report.page import MAX_LABELS, MAX_ROWS, write_page
from trapline_harness.report.pictures import thumbnails
from trapline_survey.survey import Survey

_SAMPLES_PER_LABEL, _REVIEWS = 4, 8


def write_survey_report(path: Path, survey: Survey) -> None:
    images, answers, settings = survey.images, survey.answers, survey.snapshot.settings
    events, species = answers.named_events, answers.species
    wildlife = species["label"][is_wildlife(species["label"])]
    faults = survey.snapshot.photos["time_fault"]
    is_undated = faults.ne("") & images["label"].notna()
    hidden = survey.people.mark_withheld(settings.with_people)
    photos = images[["label", "confidence", "needs_review"]].assign(burst=survey.snapshot.bursts)
    # A burst's first photo is enough to choose by.
    bursts = photos[photos["label"].notna()].drop_duplicates(["burst", "label"])
    review_count = bursts["burst"][bursts["needs_review"]].nunique()
    bursts = photos[photos["label"].notna() & ~hidden].drop_duplicates(["burst", "label"])
    doubtful = bursts[bursts["needs_review"]].drop_duplicates("burst")
    bursts = bursts.sort_values("confidence", ascending=False, kind="stable")
    surest = bursts.groupby("label").head(_SAMPLES_PER_LABEL)
    next_up = images["review_order"][doubtful.index].dropna().nsmallest(_REVIEWS)
    write_page(
        path,
        "unlabelled.html",
        title=f"Survey of {survey.snapshot.folder.name}",
        totals={
            "Species": len(wildlife),
            "Events of wildlife": events["label"].isin(wildlife).sum(),
            "Stations": len(answers.stations),
            "Days worked": round(answers.days.sum()),
            "Photos and clips": len(images),
            "Checked by a person": images["checked"].sum(),
        },
        gap=format_duration(settings.event_gap).removesuffix(" 00 s").removesuffix(" 00 min"),
        caveats=answers.caveats(),
        estimate=survey.estimate,
        species=species,
        charts=draw_charts(answers),
        by_station=_counts(
            events["station"],
            events["label"],
            answers.stations[:MAX_ROWS],
            species["label"][:MAX_LABELS],
        ),
        samples={
            label: _shown(survey, surest.index[surest["label"].eq(label)], hidden, 1)
            for label in wildlife[:MAX_LABELS]
        },
        reviews=_shown(survey, next_up.index, hidden, 4),
        to_review=review_count,
        withheld=describe_unpictured(survey),
        time_faults=faults[is_undated].value_counts().to_dict(),
        undated=images["file_name"][is_undated],
        damaged=images[images["status"].ne("ok")],
    )


def describe_unpictured(survey: Survey) -> str:
    """Say how many images the report may not picture, and why; empty if there are none."""
    is_withheld = survey.people.mark_withheld(survey.snapshot.settings.with_people)
    is_withheld = is_withheld & survey.snapshot.usable
    causes = survey.people.describe_withheld(is_withheld, ("--with-people", "--with-people"))
    return causes and f"Of the photos that the report could picture, {causes}"


def _counts(down: pd.Series, across: pd.Series, rows: Any, columns: Any) -> pd.DataFrame:
    counts = down.groupby([down, across]).size().unstack(fill_value=0)
    return counts.reindex(index=rows, columns=columns, fill_value=0)


def _shown(survey: Survey, chosen: pd.Index, is_withheld: Flags, most: int) -> list[dict[str, Any]]:
    snapshot, bursts = survey.snapshot, []
    for row in chosen:
        rows = [each for each in snapshot.rows_of(snapshot.bursts[row]) if not is_withheld[each]]
        boxes = pd.Series([tuple(snapshot.boxes_of(each)) for each in rows], dtype=object)
        paths = pd.Series(map(snapshot.path, rows), dtype=object)
        burst = pd.DataFrame(
            {"path": paths, "position": list(map(snapshot.position, rows)), "boxes": boxes}
        )
        bursts.append(burst)
    pictures = in_threads(partial(thumbnails, most=most), bursts, cpu_count())
    photos = survey.images.loc[chosen].to_dict("records")
    return [photo | {"pictures": own} for photo, own in zip(photos, pictures, strict=True)]
