"""What is shown of a bot's output when a scenario fails."""

import pytest

from orchestrator.core.tracebacks import telling_lines


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("one\ntwo", ["one", "two"]),
        ("cut off\nDEBUG:llm:\nResponse:\n{}", []),
        (
            "DEBUG:llm:sent\nERROR:shop:no stock\nof tea\n09:00 [DEBUG] got\n{}",
            ["ERROR:shop:no stock", "of tea"],
        ),
    ],
)
def test_a_debug_log_is_left_out(output, shown):
    assert telling_lines(output, 10) == shown
