import pytest

from examples.shop.guard import decide

PHONE = [{"status": "in_stock", "prices": "256 GB at $1,099", "order": 499}]


@pytest.mark.parametrize(
    ("draft", "outputs", "policy", "outcome", "reason"),
    [
        ("It is $1,099.", PHONE, "", "answer", None),
        ("It is $1099.00, in stock", PHONE, "", "answer", None),
        ("It is $109.", PHONE, "", "fallback", "unverified_price"),
        ("It is $499.", PHONE, "", "fallback", "unverified_price"),
        ("It is $1,099.", [], "", "fallback", "unverified_price"),
        ("Express is $14.", [], "Express is $14 and quick", "answer", None),
        ("Take 20% off.", [], "offer 20% off", "answer", None),
        ("Take 120% off.", [], "offer 20% off", "fallback", "unverified_discount"),
        (" \n", [], "", "fallback", "empty_reply"),
        ("Sorry. HANDOFF: legal", [], "", "handoff", "legal"),
        ("All is well.", [{"status": "error"}], "", "handoff", "tool_error"),
    ],
)
def test_only_a_draft_that_passes_reaches_the_customer(draft, outputs, policy, outcome, reason):
    decision = decide(draft, outputs, policy)
    assert (decision["outcome"], decision["reason"]) == (outcome, reason)
    assert (decision["text"] == draft) == (outcome == "answer")
