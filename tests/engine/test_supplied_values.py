"""An id or a date that a scenario supplies is never taken for another."""

import pytest

from tests.support.paid import BOT, scenario, statuses

OPEN, LOST = "0b1f7c3e-5d2a-4c8b-9e6f-1a2b3c4d5e6f", "7c9e6679-7425-40de-944b-e07fc1f90ae7"
NIL = "00000000-0000-0000-0000-000000000000"


def prompting_with(paid, expression, marker, **settings):
    """The bot adds this to its prompt, and the model says whether the request has the marker."""
    added = f"prompt += {expression}\n    turn = "
    paid.write("bot.py", "import datetime, uuid\n" + BOT.replace("turn = ", added))
    paid.configure(**settings)
    paid.provider.answer = lambda request: "yes" if marker in str(request.body) else "no"


def asking(answer, message="well?", **context):
    return scenario(answer, message, context=context, expect={"contains": answer})


def passes_and_repeats_for_free(paid, calls):
    for _ in range(2):
        assert set(statuses(paid.run(flow="a")).values()) == {"passed"}
        assert len(paid.provider.requests) == calls


@pytest.mark.parametrize("parallel", [1, 4])
def test_a_uuid_in_a_message(paid, parallel):
    prompting_with(paid, "str(uuid.uuid4())", OPEN, parallel=parallel)
    twin = {**asking("yes", f"Order {OPEN}?"), "name": "twin"}
    paid.flow("a", asking("yes", f"Order {OPEN}?"), asking("no", f"Order {LOST}?"), twin)
    passes_and_repeats_for_free(paid, calls=2)


@pytest.mark.parametrize(
    ("expression", "marker", "mask"),
    [
        ("session.context['day']", "2026-03-02", r"\d{4}-\d\d-\d\d"),
        (
            "datetime.date.fromisoformat(session.context['day']).strftime('Today is %A')",
            "Monday",
            r"(?<=Today is )\w+",
        ),
    ],
)
def test_a_masked_date_from_the_context_even_if_it_is_reworded(paid, expression, marker, mask):
    prompting_with(paid, expression, marker, recordings={"mask": [mask]})
    paid.flow("a", asking("yes", day="2026-03-02"), asking("no", day="2026-03-08"))
    passes_and_repeats_for_free(paid, calls=2)


def test_an_edit_of_the_id_is_paid_for_and_recorded(paid):
    prompting_with(paid, "''", OPEN)
    for calls, (order, answer) in enumerate([(OPEN, "yes"), (LOST, "no")], 1):
        paid.flow("a", {**asking(answer, f"Order {order.upper()}? {order}"), "name": "order"})
        passes_and_repeats_for_free(paid, calls)


def test_the_nil_uuid_is_no_other(paid):
    prompting_with(paid, "str(uuid.uuid4())", NIL)
    paid.flow("a", scenario("user", "well?", expect={"contains": "no"}))
    passes_and_repeats_for_free(paid, calls=1)
    paid.replace("bot.py", "uuid.uuid4()", "uuid.UUID(int=0)")
    assert statuses(paid.run(flow="a")) == {"user": "failed"}
    paid.replace("bot.py", "uuid.UUID(int=0)", "uuid.uuid4()")
    passes_and_repeats_for_free(paid, calls=3)
