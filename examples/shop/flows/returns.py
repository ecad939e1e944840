"""Returns and refunds."""

from ..catalog import dollars
from ..flow import Flow

# Ages in days, not dates, so that the fixture never grows old.
PURCHASES = {
    "A2001": {"item": "Nova 17", "paid": 799, "days": 6},
    "A2002": {"item": "Orbit 9", "paid": 649, "days": 31},
    "A2003": {"item": "Nova 16", "paid": 599, "days": 30},
    "A2004": {"item": "Terra 5", "paid": 199, "days": 3, "final_sale": True},
}
REFUNDS = {
    "A2005": {"status": "paid", "amount": dollars(729)},
    "A2006": {"status": "inspecting", "days_to_go": 4},
}
WINDOW_DAYS = 30
RESTOCKING_FEE = 35


def start_return(order_id, packaging):
    purchase = PURCHASES.get(order_id.upper())
    if purchase is None:
        return {"status": "not_found"}
    if purchase.get("final_sale"):
        return {"status": "final_sale"}
    if purchase["days"] > WINDOW_DAYS:
        return {"status": "too_late", "window_days": WINDOW_DAYS}
    fee = RESTOCKING_FEE if packaging == "opened" else 0
    return {
        "status": "accepted_with_fee" if fee else "accepted",
        "item": purchase["item"],
        "fee": dollars(fee),
        "refund": dollars(purchase["paid"] - fee),
    }


def lookup_refund(order_id):
    return REFUNDS.get(order_id.upper(), {"status": "not_found"})


FLOW = Flow(
    "returns",
    tools=(start_return, lookup_refund),
    widgets={
        ("start_return", "accepted"): "return_label",
        ("start_return", "accepted_with_fee"): "return_label",
    },
)
