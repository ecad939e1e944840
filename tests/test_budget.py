"""This checkout's own corpus is held to budget.yaml, as a team's would be."""

import pytest

from orchestrator import assert_within_budget
from tests.support.project import CHECKOUT


def test_the_corpus_is_within_its_budget():
    assert_within_budget(CHECKOUT / "orchestrator.yaml")


@pytest.mark.parametrize("remembered_by", ["git", "budget.lock"])
def test_one_more_turn_fails_with_the_flow_that_grew_and_the_advice(folder, remembered_by):
    folder.copy_example()
    if remembered_by == "git":
        (folder.root / "budget.lock").unlink(missing_ok=True)
        folder.commit()
    elif not (folder.root / "budget.lock").exists():
        pytest.skip("this checkout has no budget.lock")
    more = "- {name: one more, message: Hello, expect: {contains: [help]}}\n"
    folder.write("scenarios/orders.yaml", folder.read("scenarios/orders.yaml") + more)
    with pytest.raises(AssertionError) as failure:
        assert_within_budget(folder.root)
    headline, blame, advice = str(failure.value).splitlines()
    assert "1 over its cap" in headline
    assert blame == "Flows that grew the bill: orders +1 (one more: new, 1 turn)."
    assert all(word in advice for word in ("strengthen", "absorb", "replace", "same change"))
