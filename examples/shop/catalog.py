"""The frozen catalog: the same phones and prices in every run."""

import csv
from decimal import Decimal
from pathlib import Path

with Path(__file__).with_name("catalog.csv").open(encoding="utf-8", newline="") as file:
    ROWS = tuple(csv.DictReader(file))


def sizes_of(model):
    """One phone's rows, smallest first. The brand is optional; a "Pro" is not a "Pro Max"."""
    wanted = " ".join(model.lower().split())
    return [row for row in ROWS if wanted in _spellings(row["name"].lower())]


def _spellings(name):
    return name, name.partition(" ")[2]


def dollars(amount):
    return f"${Decimal(amount):,.2f}".removesuffix(".00")
