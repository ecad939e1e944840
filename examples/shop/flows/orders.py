"""Orders on their way."""

from ..flow import Flow

ORDERS = {
    "A1001": {"status": "shipped", "item": "Nova 17", "tracking": "ZX4471", "due": "Thursday"},
    "A1002": {"status": "packing", "item": "Orbit 9", "due": "Monday"},
    "A1003": {"status": "delivered", "item": "Terra 5", "left_at": "front desk"},
    "A1004": {"status": "delayed", "item": "Nova 17 Pro", "due": "Saturday"},
}
CARRIER_IS_DOWN_FOR = "A1099"  # The fixture's way to test an outage.


def lookup_order(order_id):
    if order_id.upper() == CARRIER_IS_DOWN_FOR:
        raise TimeoutError("the carrier did not answer")
    return ORDERS.get(order_id.upper(), {"status": "not_found"})


def cancel_order(order_id):
    order = lookup_order(order_id)
    if order["status"] == "not_found":
        return order
    status = "cancelled" if order["status"] == "packing" else "too_late"
    return {"status": status, "item": order["item"]}


FLOW = Flow(
    "orders",
    tools=(lookup_order, cancel_order),
    widgets={("lookup_order", "shipped"): "tracking_map"},
)
