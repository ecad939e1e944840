import pytest

from orchestrator.catalog.rows import Catalog
from orchestrator.judges.price_claims import check_prices

CATALOG = Catalog(
    "phones.csv",
    ("name", "storage_gb", "price"),
    [
        ("Nova 17", "128", "799"),
        ("Nova 17", "256", "899.00"),
        ("Nova 17 Pro", "256", "$1,099"),
        ("Orbit 9", "128", "1.649,50 €"),
        ("Terra 5", "64", "on request"),
        ("Terra 6", "64", "#DIV/0!"),
        ("Terra 7", "64", "7.995E+02"),
        ("Terra 8", "64", "７９９．５０"),
    ],
    0,
)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("The Nova 17 is $799.", []),
        ("The Nova 17 is in stock: 128 GB at $799 or 256 GB at $899.", []),
        ("The Nova 17 Pro costs $1099.00.", []),
        ("The Orbit 9 is €1,649.50.", []),
        ("Hello! The Nova 17 is $749. Anything else?", [1]),
        ("The **Nova 17** 256GB is $799.", [2]),
        ("The Nova 17 Pro is $799.", [3]),
        ("The Orbit 9 is €1.549,50.", [4]),
        ("The Terra 8 is $799.50.", []),
        ("The Terra 8 is $799.", [8]),
        # These are for a model to judge.
        ("A screen repair for the Nova 17 is $199.", []),
        ("The Nova 17 is $34 a month.", []),
        ("The Nova 17 is not $499.", []),
        ("The Nova 17 Ultra is $1,999.", []),
        ("The Nova 17 for $499?", []),
        ("The Orbit 9 is $1,790.", []),
        ("The Terra 5 is $249.", []),
        ("The Terra 6 is $249.", []),
        ("The Terra 7 is $799.50.", []),
    ],
)
def test_only_a_plain_wrong_price_fails_for_free(text, rows):
    near = [CATALOG.row(index) for index in range(len(CATALOG.cells))]
    findings = list(check_prices(1, text, near, CATALOG))
    assert len(findings) == len(rows)
    for finding, row in zip(findings, rows, strict=True):
        assert f"row {row} of phones.csv" in finding.message
