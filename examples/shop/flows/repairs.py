"""Repairs and the warranty."""

from ..catalog import dollars
from ..flow import Flow

PRICES = {
    "nova 16": {"screen": 149, "battery": 69},
    "nova 17": {"screen": 189, "battery": 79, "camera": 129},
    "nova 17 pro": {"screen": 259, "battery": 89, "camera": 179},
    "nova 17 pro max": {"screen": 319, "battery": 95, "camera": 199},
}
MONTHS_SINCE_SALE = {"SN50011": 5, "SN50022": 29}
WARRANTY_MONTHS = 24
SLOTS = {"tuesday": "10:30", "friday": "15:00"}


def quote_repair(model, part):
    prices = PRICES.get(model.lower())
    if prices is None:
        return {"status": "not_serviced"}
    if part not in prices:
        return {"status": "no_parts"}
    return {"status": "quoted", "name": model.title(), "part": part, "price": dollars(prices[part])}


def check_warranty(serial):
    if serial.upper() not in MONTHS_SINCE_SALE:
        return {"status": "not_found"}
    left = WARRANTY_MONTHS - MONTHS_SINCE_SALE[serial.upper()]
    return {"status": "covered", "months_left": left} if left > 0 else {"status": "expired"}


def book_repair(day):
    if day not in SLOTS:
        return {"status": "full", "free_days": " or ".join(map(str.title, SLOTS))}
    return {"status": "booked", "day": day.title(), "time": SLOTS[day]}


FLOW = Flow(
    "repairs",
    tools=(quote_repair, check_warranty, book_repair),
    widgets={("book_repair", "booked"): "appointment_card"},
)
