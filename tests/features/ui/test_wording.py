import pytest

from orchestrator.features.ui.wording import plain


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
        ('expected "--help"; got well--maybe', 'expected "--help"; got well--maybe'),
    ],
)
def test_the_app_keeps_the_facts_of_a_message_and_drops_its_commands(message, shown):
    assert plain(message) == shown
