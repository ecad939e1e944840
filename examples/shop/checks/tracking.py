"""Checks in the shop's own code. Scenarios name them under `expect.check`."""

import json


def model_saw_the_tracking_number(reply, requests):
    """The number came from the order's record, through the model's request, to the customer."""
    [lookup] = [call for call in reply.tool_calls if call["name"] == "lookup_order"]
    number = lookup["output"].get("tracking")
    assert number, f"the order has no tracking number: {lookup['output']}"
    assert number in json.dumps(requests[-1]), f"the model was never shown {number}"
    assert number in reply.text, f"the customer was not told {number}"
