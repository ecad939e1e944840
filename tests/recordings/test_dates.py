from datetime import UTC, datetime, timedelta

import pytest

from orchestrator.core.usage import Usage
from orchestrator.recordings.changing_values import Value
from orchestrator.recordings.dates import is_for_another_date
from orchestrator.recordings.recording import Recording


def differs(was, now, days_old=0):
    at = datetime.now(UTC) - timedelta(days=days_old)
    recording = Recording(at, "key", 0, "a", "", b"", Usage(1, 1), 1.0, values=(was,))
    return is_for_another_date(recording, [Value("masked", now, "messages", 0)])


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S.%f+00:00",
        "%d.%m.%Y %H:%M",
        "%m/%d/%y",
        "%B %d, %Y at %I:%M %p",
        "%d %b",
        "%A",
        "%d de marzo de %Y",
        "%Y年%m月%d日",
        "%Y%m%d",
    ],
)
def test_a_date_counts_and_its_time_does_not(form):
    then = datetime(2026, 3, 2, 9)
    later, next_day = then + timedelta(hours=5), then + timedelta(days=1)
    assert not differs(then.strftime(form), later.strftime(form), days_old=3)
    assert differs(then.strftime(form), next_day.strftime(form))


def test_a_unix_time_is_a_date():
    assert differs("1772442000", "1772614800000")
    assert not differs("1772442000", "1772442001")


@pytest.mark.parametrize(("was", "now"), [("K1234", "K9876"), ("09:00", "10:30"), ("1.5", "2.25")])
def test_ids_times_and_measurements_are_no_dates(was, now):
    assert not differs(was, now, days_old=3)


@pytest.mark.parametrize(("was", "now"), [("", "2026-03-04"), ("lundi", "mercredi")])
def test_otherwise_the_day_of_the_recording_decides(was, now):
    assert (differs(was, now), differs(was, now, days_old=2)) == (False, True)
