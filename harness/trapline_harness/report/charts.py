"""The charts of a survey's report."""

import math
from typing import Any

import numpy as np
import pandas as pd

from trapline.data.labels import is_wildlife
from trapline_harness.report.page import MAX_ROWS
from trapline_harness.report.pictures import GREEN, ORANGE, drawing
from trapline_survey.ecology.answers import Answers
from trapline_survey.ecology.effort import DAY

_MOST_CURVES, _COLUMNS, _FEWEST_FOR_A_CURVE, _MOST_NAMED = 12, 4, 10, 30
# A von Mises kernel of this concentration smooths over about an hour.
_CONCENTRATION, _BINS = 12, 144


def draw_charts(answers: Answers) -> dict[str, str]:
    """Those of `effort`, `activity`, `accumulation` and `stations` for which there is data."""
    charts: dict[str, str] = {}
    events = answers.named_events[is_wildlife(answers.named_events["label"])]
    if len(answers.periods):
        stations = answers.stations[:MAX_ROWS]
        with drawing(10, 0.8 + 0.2 * len(stations), charts, "effort") as figure:
            _effort(figure.subplots(), answers, stations)
    if len(timed := events[events["time_fault"].eq("")]):
        labels = timed["label"].value_counts().index[:_MOST_CURVES]
        rows = math.ceil(len(labels) / _COLUMNS)
        with drawing(10, 1.7 * rows, charts, "activity") as figure:
            for at, label in enumerate(labels, 1):
                starts = timed["start"][timed["label"].eq(label)]
                _activity(figure.add_subplot(rows, _COLUMNS, at), label, starts)
    if len(counted := events[events["counted"]]):
        with drawing(4.6, 3.2, charts, "accumulation") as figure:
            _accumulation(figure.subplots(), answers.periods, counted)
    for x, y in (("longitude", "latitude"), ("utm_x", "utm_y")):
        places = answers.deployed.table.groupby("station")[[x, y]].mean().dropna()
        if len(places) and "stations" not in charts:
            with drawing(4.6, 3.6, charts, "stations") as figure:
                _stations(figure.subplots(), places, events.groupby("station")["label"].nunique())
    return charts


def _effort(axes: Any, answers: Answers, stations: pd.Index) -> None:
    periods = answers.periods[answers.periods["station"].isin(stations)]
    estimated = periods["station"].isin(answers.deployed.estimated_stations)
    colours, rows = np.where(estimated, ORANGE, GREEN), stations.get_indexer(periods["station"])
    axes.hlines(rows, periods["start"], periods["end"], colours, linewidth=7, capstyle="projecting")
    axes.set_yticks(range(len(stations)), [_short(name) for name in stations], fontsize=9)
    axes.set_ylim(len(stations) - 0.5, -0.5)


def _activity(axes: Any, label: str, starts: pd.Series) -> None:
    hours, grid = (
        ((starts - starts.dt.normalize()) / DAY * 24).to_numpy(),
        np.linspace(0, 24, _BINS + 1),
    )
    if len(hours) >= _FEWEST_FOR_A_CURVE:
        counts, centres = np.histogram(hours, grid)[0], (grid[1:] + grid[:-1]) / 2
        density = np.exp(_CONCENTRATION * np.cos((grid[:, None] - centres) * np.pi / 12)) @ counts
        axes.fill_between(grid, density / density.max(), color=GREEN, alpha=0.5)
    axes.vlines(hours[:: len(hours) // 300 + 1], 0, 0.12, GREEN, linewidth=0.8)
    axes.set(xlim=(0, 24), ylim=(0, 1.05), xticks=range(0, 25, 6), yticks=[])
    axes.set_title(f"{_short(label)} ({len(hours):,})", fontsize=10)


def _accumulation(axes: Any, periods: pd.DataFrame, events: pd.DataFrame) -> None:
    starts, ends = periods["start"].to_numpy(), periods["end"].to_numpy()
    total = (ends - starts).sum() / DAY
    for name, own, colour in (
        ("all labels", events, ORANGE),
        ("checked", events[events["checked"]], GREEN),
    ):
        firsts = np.sort(own.groupby("label")["start"].min().to_numpy("M8[us]"))
        days = (firsts[:, None].clip(starts, ends) - starts).sum(axis=1) / DAY.to_timedelta64()
        found = [*range(len(days) + 1), len(days)]
        axes.step([0, *days, total], found, where="post", color=colour, label=name)
    axes.set(xlabel="Days worked, all stations together", ylabel="Species")
    axes.yaxis.get_major_locator().set_params(integer=True)
    axes.legend(frameon=False)


def _stations(axes: Any, places: pd.DataFrame, species: pd.Series) -> None:
    (x, y), counts = places.columns, species.reindex(places.index, fill_value=0)
    axes.scatter(places[x], places[y], 15 + 200 * counts / max(counts.max(), 1), GREEN, alpha=0.6)
    for name, place in places.iterrows() if len(places) <= _MOST_NAMED else ():
        axes.annotate(
            f"{_short(name)} ({counts[name]})",
            place,
            (6, 6),
            textcoords="offset points",
            fontsize=8,
        )
    stretch = 1 / max(math.cos(math.radians(places[y].mean())), 0.1) if y == "latitude" else 1
    axes.set_aspect(stretch, adjustable="datalim")
    axes.set(xlabel=x, ylabel=y)
    axes.margins(0.2)
    axes.locator_params(nbins=4)
    axes.ticklabel_format(useOffset=False, style="plain")


def _short(name: str) -> str:
    name = "".join(filter(str.isprintable, name))
    return name if len(name) <= 24 else f"…{name[-23:]}"
