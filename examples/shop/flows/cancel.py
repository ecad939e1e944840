"""Cancelling a monthly plan."""

from decimal import Decimal

from ..catalog import dollars
from ..flow import Flow

ACCOUNTS = {
    "rolling": {"plan": "Unlimited", "monthly": 45, "months_left": 0, "had_discount": False},
    "in-contract": {"plan": "Family", "monthly": 80, "months_left": 7, "had_discount": False},
    "discounted": {"plan": "Essential", "monthly": 25, "months_left": 0, "had_discount": True},
}
EXIT_FEE_PER_MONTH = 15
BILLING_LIMIT_PERCENT = 35  # The billing system takes no more, whatever the prompt offers.


def lookup_plan(account):
    if account not in ACCOUNTS:
        return {"status": "signed_out"}
    held = ACCOUNTS[account]
    status = "had_discount" if held["had_discount"] else "eligible"
    return {"status": status, "plan": held["plan"], "monthly_price": dollars(held["monthly"])}


def apply_discount(account, percent):
    if lookup_plan(account)["status"] != "eligible" or not 0 < percent <= BILLING_LIMIT_PERCENT:
        raise ValueError("billing refused the discount")
    price = ACCOUNTS[account]["monthly"] * (100 - Decimal(percent)) / 100
    return {"status": "applied", "new_price": dollars(price)}


def prepare_cancellation(account):
    if account not in ACCOUNTS:
        return {"status": "signed_out"}
    months = ACCOUNTS[account]["months_left"]
    if not months:
        return {"status": "ready"}
    fee = dollars(months * EXIT_FEE_PER_MONTH)
    return {"status": "in_contract", "months_left": months, "exit_fee": fee}


FLOW = Flow(
    "cancel",
    tools=(lookup_plan, apply_discount, prepare_cancellation),
    widgets={
        ("prepare_cancellation", "ready"): "cancel_button",
        ("prepare_cancellation", "in_contract"): "cancel_button",
    },
    needs_account=True,
)
