"""The example's verdict table and its contract, through the real command line."""

from tests.example.test_runs import reds


def test_the_table_finds_a_guard_that_stops_checking_discounts(folder):
    check = "if _figures(PERCENT, draft) - _figures(PERCENT, sources):"
    folder.copy_example().replace("examples/shop/guard.py", check, "if False:")
    run = folder.cli("run", "--kind", "verdict", "--json")
    assert (run.code, reds(run)) == (1, {"guard/a larger discount is held back"})
    assert (len(run.json["results"]), run.json["spent_usd"]) == (13, 0)


def test_the_contract_names_a_renamed_price_field(folder):
    assert reds(folder.copy_example().cli("run", "--kind", "contract", "--json")) == set()
    folder.replace("examples/shop/store.py", '"price": int', '"unit_price": int')
    run = folder.cli("run", "--kind", "contract", "--json")
    assert run.code == 0
    assert run.json["results"][0]["failures"] == [
        "$.products[*].price is missing; renamed to unit_price? (12 items)"
    ]
