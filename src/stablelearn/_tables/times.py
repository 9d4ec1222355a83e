"""Read dates, times of day and durations, all as days."""

import datetime as dt
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from stablelearn._tables.cells import Reading, choose, fold

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"
# The notations of a duration, by what 12:30 means.
HOURS_FIRST, MINUTES_FIRST = "hours:minutes", "minutes:seconds"
# In place of a zone's name: each moment is taken at the clock time that it shows.
UTC, LOCAL_CLOCK = "UTC", "local clock"
DAY_SECONDS = 86_400

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"(?:[ ,t]+(?P<time>\d\d?:\d\d.*))?"
_ISO_DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?(?:[ t]\d.*)?|\d{8}t\d.*")
_LOCAL_DATE = re.compile(rf"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{{4}}|\d\d){_TIME}")
_NAMED_DATE = re.compile(
    rf"(?:[a-z]+,? )?(?:\d\d?[a-z.]{{0,2}}[ -]{_MONTH}|{_MONTH} \d\d?[a-z]{{0,2}})"
    rf"[, -]+(?:\d\d){{1,2}}{_TIME}"
)
_OFFSET = re.compile(
    r"(?<=\d)(?P<clock>(?::\d\d|t\d{4,6})(?:[.,]\d+)?(?: ?[ap]m)?) ?"
    r"(?P<offset>z|utc|gmt|[+-]\d\d(?::?\d\d)?)$"
)
_ZERO_OFFSET = re.compile(r"[a-z]+|[+-][0:]+")
_CLOCK = re.compile(
    r"(?:(?P<days>-?\d+) days?,? ?\+?)?(?P<sign>-)?(?P<first>\d+):(?P<second>[0-5]\d)"
    r"(?::(?P<third>[0-5]\d))?(?P<part>[.,]\d+)?(?: ?(?P<half>[ap])\.?m\.?)?"
)
_NUMBER = r"(\d+(?:\.\d+)?)"
# As pandas writes whole days, and as ISO 8601 writes a duration.
_WHOLE_DAYS = re.compile(r"(-?\d+) days?")
_ISO_DURATION = re.compile(rf"p(?:{_NUMBER}d)?t(?=\d)(?:{_NUMBER}h)?(?:{_NUMBER}m)?(?:{_NUMBER}s)?")


def read_dates(
    cells: Sequence[object], usual: str | None = None, proven: str | None = None, zone: str = UTC
) -> Reading:
    """Read cells as days since 1970 on the clocks of `zone`. See `choose` for the order of day and month."""
    texts = [fold(cell) for cell in cells]
    if zone == LOCAL_CLOCK:
        texts = [_OFFSET.sub(r"\g<clock>", text) if len(text) > 10 else text for text in texts]
    day_first = _days([text if _ISO_DATE.fullmatch(text) else None for text in texts], "ISO8601", zone)
    unread = np.flatnonzero(np.isnan(day_first))
    worded = [at for at in unread if _NAMED_DATE.fullmatch(texts[at]) or _ISO_DATE.fullmatch(texts[at])]
    if worded:
        day_first[worded] = _days([texts[at] for at in worded], "mixed", zone)
    month_first = day_first.copy()
    local = {at: found for at in unread if (found := _LOCAL_DATE.fullmatch(texts[at]))}
    if local:
        at = list(local)
        day_first[at] = _days([_to_iso(found, 1, 3) for found in local.values()], "ISO8601", zone)
        # Nobody writes the month first with dots.
        swapped = [None if found[2] == "." else _to_iso(found, 3, 1) for found in local.values()]
        month_first[at] = _days(swapped, "ISO8601", zone)
    return choose({DAY_FIRST: day_first, MONTH_FIRST: month_first}, usual, proven)


def _to_iso(found: re.Match[str], day: int, month: int) -> str | None:
    year, time = found[4], found["time"] or "00:00"
    if len(year) == 2:
        if len(found[1] + found[3]) < 4 and found[2] == ".":
            return None  # 1.2.10 is a version
        year = ("20" if year < "69" else "19") + year
    hour, _, rest = time.partition(":")
    if rest.endswith(("am", "pm")):
        hour, rest = str(int(hour) % 12 + 12 * rest.endswith("pm")), rest[:-2].strip()
    return f"{year}-{found[month]:0>2}-{found[day]:0>2} {hour:0>2}:{rest}"


def _days(texts: Sequence[str | None], layout: str, zone: str) -> np.ndarray:
    if not any(texts):
        return np.full(len(texts), np.nan)
    upper = np.array([text and text.upper() for text in texts], dtype=object)
    moments = pd.Series(pd.to_datetime(upper, format=layout, errors="coerce", utc=True))
    days = days_since_1970(moments, UTC)
    if zone in (UTC, LOCAL_CLOCK):
        return days
    has_offset = [_OFFSET.search(text or "") is not None for text in texts]
    return np.where(has_offset, days_since_1970(moments, zone), days)


def days_since_1970(moments: pd.Series, zone: str) -> np.ndarray:
    """Datetimes as days on the clocks of `zone`; one without a time zone is taken as it stands."""
    if isinstance(moments.dtype, pd.ArrowDtype):
        moments = pa.array(moments).to_pandas(date_as_object=False)
    if moments.dt.tz is not None:
        moments = (moments if zone == LOCAL_CLOCK else moments.dt.tz_convert(zone)).dt.tz_localize(None)
    stamps = np.asarray(moments.to_numpy(dtype="datetime64[us]"))
    return (stamps - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def zone_of(moments: Sequence[object]) -> str:
    """The zone in which later dates are read, so that an hour means what it meant in these."""
    for moment in moments[:1]:
        # zoneinfo calls a zone's name its key, and pytz its zone.
        zone = getattr(moment, "tzinfo", None)
        if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
            return str(name)
    offsets = {found["offset"] for moment in moments if (found := _OFFSET.search(fold(moment)))}
    return UTC if offsets and all(map(_ZERO_OFFSET.fullmatch, offsets)) else LOCAL_CLOCK


def read_times(cells: Sequence[object], notation: str | None = None) -> Reading:
    """Read times of day and durations as days. The notation is None while all could be times of day."""
    texts = [fold(cell) for cell in cells]
    clocks = [_CLOCK.fullmatch(text) for text in texts]
    if notation is None:
        short = [found for found in clocks if found and not found["third"]]
        has_hours = len(short) < sum(map(bool, clocks))
        # Race times run from 59:58 to 1:00:02, and only seconds have decimals.
        if any(found["part"] or (has_hours and int(found["first"]) > 24) for found in short):
            notation = MINUTES_FIRST
    pairs = zip(texts, clocks, strict=True)
    seconds = np.array(
        [_clock_seconds(found, notation) if found else _seconds(text) for text, found in pairs]
    )
    is_clock = np.array([bool(found and not found["days"]) for found in clocks], dtype=bool)
    is_clock &= [not isinstance(cell, dt.timedelta) for cell in cells]
    if (~np.isnan(seconds) & (~is_clock | (seconds < 0) | (seconds > DAY_SECONDS))).any():
        notation = notation or HOURS_FIRST
    return Reading(seconds / DAY_SECONDS, notation)


def _clock_seconds(found: re.Match[str], notation: str | None) -> float:
    hours, minutes, seconds = int(found["first"]), int(found["second"]), int(found["third"] or 0)
    if found["half"]:
        hours = hours % 12 + 12 * (found["half"] == "p")
    elif notation == MINUTES_FIRST and not found["third"]:
        hours, minutes, seconds = 0, hours, minutes
    total = 3600 * hours + 60 * minutes + seconds + float((found["part"] or "0").replace(",", "."))
    return DAY_SECONDS * int(found["days"] or 0) + (-total if found["sign"] else total)


def _seconds(text: str) -> float:
    if found := _WHOLE_DAYS.fullmatch(text) or _ISO_DURATION.fullmatch(text):
        return sum(
            float(count) * unit
            for count, unit in zip(found.groups("0"), (DAY_SECONDS, 3600, 60, 1), strict=False)
        )
    return np.nan
