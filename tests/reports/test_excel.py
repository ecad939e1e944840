import openpyxl
import pytest

from orchestrator.core.files import is_our_report
from tests.support.paid import scenario
from tests.support.workbooks import workbook

FORMULA = '=HYPERLINK("http://a.example","x")'


def rows_of(path, sheet="Scenarios"):
    return list(openpyxl.load_workbook(path)[sheet].iter_rows())


def test_a_row_has_the_verdict_conversation_failed_check_and_cost(paid):
    odd = scenario(FORMULA, "+1 \x1b", expect={"contains": "refund"})
    paid.flow("a", scenario("007", "hello"), scenario("<r>&</r>", "hi"), odd)
    done = paid.cli("run", "--flow", "a", "--xlsx", "out/run.xlsx", "--json", "--yes")
    header, *rows = rows_of(paid.root / "out/run.xlsx")
    failed, *passed = (
        {title.value: cell.value for title, cell in zip(header, row, strict=True)} for row in rows
    )
    assert (done.code, failed["Scenario"], failed["Verdict"]) == (1, FORMULA, "Failed")
    assert failed["Conversation"] == "Customer: +1 \\x1b\nBot: You said: +1 \\x1b"
    assert "refund" in failed["Failed check"]
    by_name = {row["Scenario"].strip(): row for row in passed}
    assert by_name["007"]["Verdict"] == "Passed"
    assert by_name["<r>&</r>"]["Kind"] == "Gate"
    total = sum(row["Cost (USD)"] for row in (failed, *passed))
    assert total == pytest.approx(float(done.json["spent_usd"])) and total > 0
    assert {cell.data_type for row in rows for cell in row[:4]} == {"s"}


def test_a_conversation_too_long_for_a_cell_is_cut_and_says_so(paid):
    paid.flow("a", scenario("long", "word " * 8_000))
    paid.cli("run", "--flow", "a", "--xlsx", "run.xlsx", "--yes")
    said = rows_of(paid.root / "run.xlsx")[1][3].value
    assert len(said) == 32_767 and said.endswith("prints all of it.]")


def test_our_workbook_is_replaced_and_a_users_is_not(paid):
    paid.flow("a", scenario("one"))
    ours, theirs = paid.root / "scenarios/run.xlsx", paid.root / "faq.xlsx"
    assert paid.cli("run", "--flow", "a", "--xlsx", str(ours)).code == 0
    assert is_our_report(ours) and "run.xlsx" not in paid.cli("plan", "--flow", "a").text
    assert paid.cli("report", "--xlsx", str(ours)).code == 0
    assert rows_of(ours, "Run")[0][1].value.startswith("Passed")

    theirs.write_bytes(workbook([["Question", "Answer"]]))
    openpyxl.load_workbook(ours).save(ours)  # as when someone adds comments to it
    for path in (theirs, ours):
        before = path.read_bytes()
        for command in (["report"], ["run", "--flow", "a"]):
            assert paid.cli(*command, "--xlsx", str(path)).code == 2
        assert path.read_bytes() == before
