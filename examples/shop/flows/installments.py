"""Paying for a phone month by month."""

from decimal import Decimal

from ..catalog import dollars, sizes_of
from ..flow import Flow

FEE_PERCENT_BY_MONTHS = {6: 0, 12: 0, 24: 8}
MINIMUM_PRICE = 300


def quote_installments(model, months, storage_gb=None, deposit=0):
    rows = [row for row in sizes_of(model) if storage_gb in (None, int(row["storage_gb"]))]
    if not rows:
        return {"status": "not_sold"}
    if months not in FEE_PERCENT_BY_MONTHS:
        return {"status": "no_such_term", "terms": ", ".join(map(str, FEE_PERCENT_BY_MONTHS))}
    phone = rows[0]
    price, deposit = Decimal(phone["price"]), Decimal(deposit)
    if price - deposit < MINIMUM_PRICE:
        return {"status": "below_minimum", "minimum": dollars(MINIMUM_PRICE)}
    fee = FEE_PERCENT_BY_MONTHS[months]
    financed = (price - deposit) * (100 + fee) / 100
    return {
        "status": "with_fee" if fee else "interest_free",
        "name": phone["name"],
        "storage_gb": int(phone["storage_gb"]),
        "months": months,
        "deposit": dollars(deposit),
        "fee": f"{fee}%",
        "monthly": dollars(financed / months),
        "total": dollars(financed + deposit),
    }


FLOW = Flow(
    "installments",
    tools=(quote_installments,),
    widgets={
        ("quote_installments", "interest_free"): "payment_schedule",
        ("quote_installments", "with_fee"): "payment_schedule",
    },
)
