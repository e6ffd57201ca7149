"""What was where and how often: detection rates, the species list, and detection histories."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from trapline.data.labels import EMPTY, UNKNOWN
from trapline.system.console import log
from trapline_schema.errors import name_some
from trapline_survey.ecology import effort
from trapline_survey.ecology.stations import Deployed

MOST_OCCASIONS = 10_000
_RESAMPLES, _FEWEST_STATIONS = 1000, 5


@dataclass(frozen=True)
class Answers:
    """Only what was seen at a known time, while its station was working, has effort to go with it.

    `records` are the sightings of which that is true: their `station`, `label`, `time`, `event_id`
    and `checked`. `events` are all of them.
    """

    deployed: Deployed
    periods: pd.DataFrame
    records: pd.DataFrame
    events: pd.DataFrame
    occasion: pd.Timedelta

    @cached_property
    def stations(self) -> pd.Index:
        return pd.Index(self.deployed.table["station"].unique(), name="station").sort_values()

    @cached_property
    def named_events(self) -> pd.DataFrame:
        """The events of a species, a person or a vehicle, and whether each is `counted`."""
        events = self.events[~self.events["label"].isin((EMPTY, UNKNOWN))]
        counted = pd.Index(self.records["event_id"].unique()).get_indexer(events["event_id"]) >= 0
        return events.assign(counted=counted)

    @cached_property
    def days(self) -> pd.Series:
        return effort.days_by_station(self.periods, self.stations)

    @cached_property
    def rates(self) -> pd.DataFrame:
        """A row for every station and label, with zeros."""
        events = self.named_events
        every = pd.MultiIndex.from_product([self.stations, np.sort(events["label"].unique())])
        counts = (
            events[events["counted"]].groupby(["station", "label"])["checked"].agg(["size", "sum"])
        )
        counts = counts.reindex(every, fill_value=0).rename_axis(["station", "label"]).reset_index()
        days = counts["station"].map(self.days).astype(float)
        return counts[["station", "label"]].assign(
            events=counts["size"],
            days=days.round(4),
            per_100_days=(100 * counts["size"] / days.where(days > 0)).round(4),
            checked_events=counts["sum"].astype(int),
            days_estimated=counts["station"].isin(self.deployed.estimated_stations),
        )

    @cached_property
    def species(self) -> pd.DataFrame:
        """A row for each label, the commonest first, with its rate over all stations."""
        by_label = self.named_events.groupby("label")
        table = by_label.agg(
            events=("label", "size"),
            checked_events=("checked", "sum"),
            stations=("station", "nunique"),
        )
        counts = self.rates.pivot(index="station", columns="label", values="events")
        counts = counts.reindex(index=self.stations, columns=table.index)[self.days > 0]
        rates = _pooled_rates(counts.to_numpy(float), self.days[self.days > 0].to_numpy())
        table[["per_100_days", "low", "high"]] = rates.round(4)
        cells = self._detections.groupby("label")["checked"].agg(["size", "sum"])
        table[["detections", "checked_detections"]] = cells.reindex(
            table.index, fill_value=0
        ).astype(int)
        return table.sort_values("events", ascending=False, kind="stable").reset_index()

    @cached_property
    def days_by_occasion(self) -> pd.DataFrame:
        """Occasions run from the midnight before the first station began."""
        if self.periods.empty:
            return pd.DataFrame(index=self.stations)
        first = self.periods["start"].min().normalize()
        last = pd.concat(
            [
                self.periods["end"] - pd.Timedelta(microseconds=1),
                self.periods["start"],
                self.records["time"],
            ]
        ).max()
        if (count := (last - first) // self.occasion + 1) > MOST_OCCASIONS:
            log.warning(
                "No histories are written: %s to %s is over %s occasions. Is a clock wrong?",
                first.date(),
                last.date(),
                f"{MOST_OCCASIONS:,}",
            )
            return pd.DataFrame(index=self.stations)
        edges = pd.date_range(first, periods=count + 1, freq=self.occasion, unit="us")
        return effort.days_by_occasion(self.periods, self.stations, edges)

    @cached_property
    def _detections(self) -> pd.DataFrame:
        """A row for each `label`, `station` and `occasion` with a record, and if `checked`."""
        occasions = self.days_by_occasion.columns
        records = self.records if len(occasions) else self.records[:0]
        numbers = pd.DatetimeIndex(occasions).searchsorted(records["time"], "right") - 1
        cells = records.assign(occasion=numbers.clip(0)).groupby(["label", "station", "occasion"])
        return cells["checked"].any().reset_index()

    def caveats(self) -> list[str]:
        """What the rates and histories rest on, in words."""
        events, said = self.named_events, []
        if unchecked := (~events["checked"]).sum():
            said.append(f"{unchecked:,} of {len(events):,} events rest on unchecked labels alone.")
        if estimated := len(self.deployed.estimated_stations):
            said.append(
                f"The working days of {estimated:,} of {len(self.stations):,} stations are an "
                "estimate, from each card's first and last photo. That is too few, so rates are "
                "too high. Correct the dates in deployments.csv, and repeat the command."
            )
        table = self.deployed.table
        is_minimum = table["is_minimum_period"].groupby(table["station"]).all()
        if is_minimum.any():
            said.append(
                f"The photos of {name_some(is_minimum.index[is_minimum])} span less than a day on "
                "each card, which counts as one day. Those stations' own rates mean little."
            )
        left_out = events[~events["counted"]]
        if undated := left_out["time_fault"].ne("").sum():
            said.append(f"{undated:,} events have no usable time, and are in no rate or history.")
        if len(outside := left_out["station"][left_out["time_fault"].eq("")]):
            said.append(
                f"{len(outside):,} events at {name_some(outside.unique())} are from when the "
                "station was not working, and are in no rate or history. Is a date wrong?"
            )
        return said

    def with_occasion_names(self, table: pd.DataFrame) -> pd.DataFrame:
        form = "%F %R" if self.occasion % effort.DAY else "%F"
        return table.rename(columns=lambda start: start.strftime(form)).reset_index()

    def histories(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """For each label, 1 where it was seen, 0 where it was not, and NaN where nothing worked."""
        days, by_label = self.days_by_occasion, dict(iter(self._detections.groupby("label")))
        for label in self.species["label"] if days.shape[1] else ():
            cells = np.where(days.isna(), np.nan, 0)
            seen = by_label.get(label, self._detections[:0])
            cells[self.stations.get_indexer(seen["station"]), seen["occasion"]] = 1
            yield label, self.with_occasion_names(pd.DataFrame(cells, days.index, days.columns))


def find_answers(
    deployed: Deployed,
    times: pd.Series,
    sightings: pd.DataFrame,
    events: pd.DataFrame,
    occasion: float,
) -> Answers:
    """`times` has each photo's, if it can be used."""
    periods, rows = effort.working_periods(deployed.table), sightings.index
    stations = deployed.stations_of_photos
    is_named = ~sightings["label"].isin((EMPTY, UNKNOWN))
    counted = effort.while_working(periods, stations, times)[rows] & is_named
    records = sightings.loc[counted, ["label", "event_id", "checked"]]
    records = records.assign(station=stations.array[records.index], time=times.array[records.index])
    return Answers(deployed, periods, records, events, pd.Timedelta(seconds=round(occasion)))


def _pooled_rates(counts: np.ndarray, days: np.ndarray) -> np.ndarray:
    """For each column of events by station: events per 100 days, and its 95% interval.

    That is Poisson's (by Byar's formula), widened to what resampling whole stations gives, since
    stations differ far more than chance would have them.
    """
    if not len(days):
        return np.full((counts.shape[1], 3), np.nan)
    total = counts.sum(axis=0)

    def byar(count: np.ndarray, deviations: float) -> np.ndarray:
        some = count.clip(1)
        return np.asarray(
            count * (1 - 1 / (9 * some) + deviations / (3 * np.sqrt(some))) ** 3 / days.sum()
        )

    low, high = byar(total, -1.96), byar(total + 1, 1.96)
    if len(days) >= _FEWEST_STATIONS:
        draws = np.random.default_rng(0).multinomial(
            len(days), [1 / len(days)] * len(days), _RESAMPLES
        )
        resampled = np.quantile(draws @ counts / (draws @ days)[:, None], [0.025, 0.975], axis=0)
        low, high = np.minimum(low, resampled[0]), np.maximum(high, resampled[1])
    return np.asarray(100 * np.column_stack([total / days.sum(), low, high]))
