# Copyright (c) the gpufleet.ops contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A moment as people give it: a time of day, a date and time, or a duration from now."""

from __future__ import annotations

import re
from bisect import bisect_left
from contextlib import suppress
from datetime import datetime, time, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from ...module_utils._errors import FleetError
from . import _coerce

_MOMENT = re.compile(
    r"(?:(?P<date>\d{4}-\d\d-\d\d)[t ]\s*)?(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d))?|(?=\s*[ap]m\b))"
    r"\s*(?P<half>[ap]m\b)?\s*(?P<zone>\S*)"
)
_OFFSET = re.compile(r"(?:utc|gmt|z)?(?:([+-])(\d\d?):?(\d\d)?)?")
# A time of day that passed no more than this many seconds ago is a window that has closed, and not tomorrow's.
_STAYS_CLOSED = 6 * 3600
_FORMS = "give a time such as 05:00, '05:00 Europe/Berlin' or 2026-01-31T05:00+01:00, or a duration such as 4h."


def checked(name: str, value: Any) -> str:
    """The value as text, if `resolve` understands it."""
    text = _coerce.text(name, value)
    if re.fullmatch(r"\d+(\.\d*)?", text):
        hours, minutes = divmod(int(float(text)), 60)
        as_time = f"{hours}:{minutes:02}"
        yaml = f" YAML reads {as_time} as that number." if isinstance(value, int) and 0 < hours <= 24 else ""
        quote = f"for that time, put it in quotes or add a zone: '{as_time} UTC'. For seconds, write {text}s."
        raise FleetError(f"{name} is {text}, which has no unit.{yaml}", quote if yaml else _FORMS)
    resolve(name, text, 0)
    return text


def resolve(name: str, text: str, now: float) -> datetime:
    """A time of day is one that has only just passed, or else the next. Without a zone, it is the controller's."""
    match = _MOMENT.fullmatch(text.lower())
    with suppress(FleetError, ValueError, OverflowError):
        if not match:
            return datetime.fromtimestamp(now + _coerce.seconds(1)(name, text)).astimezone()
        zone, hour = _zone(match["zone"]), int(match["hour"])
        if match["half"]:
            hour = datetime.strptime(f"{hour}{match['half']}", "%I%p").hour
        parts = (hour, int(match["minute"] or 0), int(match["second"] or 0))
        clock, carry = (time(), 1) if parts == (24, 0, 0) else (time(*parts), 0)
        day = (datetime.fromisoformat(match["date"]) if match["date"] else datetime.fromtimestamp(now, zone)).date()
        days = (carry,) if match["date"] else (-1, 0, 1)
        moments = [_reached(datetime.combine(day + timedelta(each), clock), zone) for each in days]
        moment = next(each for each in moments if match["date"] or now - each <= _STAYS_CLOSED)
        return datetime.fromtimestamp(moment, timezone.utc).astimezone(zone)
    raise FleetError(f"{name} is {text!r}.", _FORMS)


def _reached(reading: datetime, zone: tzinfo | None) -> int:
    """When the zone's clocks first show this time or a later one.

    That is the first of the two where they go back and show it twice, and their jump where they skip it.
    """
    first, second = (int(reading.replace(tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1))
    if first <= second:
        return first
    around = range(second, first + 1)
    return around[bisect_left(around, reading, key=lambda at: datetime.fromtimestamp(at, zone).replace(tzinfo=None))]


def _zone(text: str) -> tzinfo | None:
    """Abbreviations are refused, since one such as CST or IST stands for several zones."""
    if not text:
        return None
    offset = _OFFSET.fullmatch(text)
    if offset:
        size = timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
        return timezone(-size if offset[1] == "-" else size)
    known = next((name for name in available_timezones() if "/" in name and name.lower() == text), None)
    if known is None:
        raise ValueError(text)
    return ZoneInfo(known)
