"""Trading in an old phone."""

from ..catalog import dollars
from ..flow import Flow

VALUES = {"nova 14": 120, "nova 15": 220, "nova 16": 340, "orbit 8": 180}
PERCENT_BY_CONDITION = {"good": 100, "scratched": 80, "cracked": 40, "dead": 0}


def quote_trade_in(model, condition):
    if model.lower() not in VALUES:
        return {"status": "not_accepted"}
    credit = VALUES[model.lower()] * PERCENT_BY_CONDITION[condition] // 100
    if not credit:
        return {"status": "recycle_only"}
    return {
        "status": "quoted",
        "name": model.title(),
        "condition": condition,
        "credit": dollars(credit),
    }


FLOW = Flow(
    "trade-in", tools=(quote_trade_in,), widgets={("quote_trade_in", "quoted"): "trade_in_quote"}
)
