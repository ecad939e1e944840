import pytest

from orchestrator.features.ui.wording import plain
from orchestrator.money.prices import Unpriced


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("It never ran; `run --affected --cover` checks it for ~$0.12. So.", "It never ran. So."),
        (
            "Nobody confirmed that. Go on with `orchestrator run --resume`.",
            "Nobody confirmed that.",
        ),
        ("the size is a guess (run `doctor`, or name it)", "the size is a guess"),
        ("A contract case runs only with --kind contract.", ""),
        ("not valid YAML: mapping values are not allowed here", "cannot be read here"),
        (
            "above the $1.00 of usd.confirm_above",
            "above the $1.00 that a run may spend without asking",
        ),
        (
            "above the ceiling of $5.00 (usd.run in budget.yaml).",
            "above the ceiling of $5.00 (the limit for one run).",
        ),
        ("of the day's $2.00 (usd.day in budget.yaml): other", "of the day's $2.00: other"),
        ("needs a judge: models.judge is not set", "needs a judge: the project has none"),
        (
            "It was cut. Raise it in orchestrator.yaml.",
            "It was cut. Ask whoever looks after the project to raise it in orchestrator.yaml.",
        ),
        (
            str(Unpriced("a:b")),
            "No price is known for a:b. Ask whoever looks after the project to add it.",
        ),
        ('expected "--help"; got well--maybe', 'expected "--help"; got well--maybe'),
    ],
)
def test_the_app_keeps_the_facts_of_a_message_and_drops_its_commands(message, shown):
    assert plain(message) == shown
