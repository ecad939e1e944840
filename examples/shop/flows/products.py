"""Choosing a phone."""

from ..catalog import ROWS, dollars, sizes_of
from ..flow import Flow


def find_phone(model, storage_gb=None):
    sizes = sizes_of(model)
    if not sizes:
        return {"status": "not_sold"}
    facts = {key: sizes[0][key] for key in ("name", "colours", "screen_inches", "battery_hours")}
    rows = [row for row in sizes if storage_gb in (None, int(row["storage_gb"]))]
    prices = " or ".join(f"{r['storage_gb']} GB at {dollars(r['price'])}" for r in rows or sizes)
    status = rows[0]["availability"] if rows else "no_such_size"
    return {"status": status, **facts, "prices": prices}


def compare_phones(models):
    phones = [sizes_of(model) for model in models]
    if not all(phones):
        return {"status": "not_sold"}
    lines = [
        f"{row['name']}: from {dollars(row['price'])}, {row['screen_inches']}-inch screen, "
        f"{row['battery_hours']} hours of battery"
        for row, *_ in phones
    ]
    return {"status": "compared", "comparison": "; ".join(lines)}


def recommend_phone(budget):
    in_stock = [row for row in ROWS if row["availability"] == "in_stock"]
    in_stock.sort(key=lambda row: int(row["price"]))
    within = [row for row in in_stock if int(row["price"]) <= budget]
    best = within[-1] if within else in_stock[0]
    return {
        "status": "found" if within else "over_budget",
        "budget": dollars(budget),
        "name": best["name"],
        "price": dollars(best["price"]),
    }


FLOW = Flow(
    "products",
    tools=(find_phone, compare_phones, recommend_phone),
    widgets={
        ("find_phone", "in_stock"): "product_card",
        ("find_phone", "sold_out"): "restock_alert",
        ("compare_phones", "compared"): "comparison_table",
    },
)
