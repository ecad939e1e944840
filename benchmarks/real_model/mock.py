"""A mock model that knows only what the shop's prompt tells it, and never fails by chance.

`python -m benchmarks.real_model.mock` serves it, for a free trial of the benchmark.
"""

import json
import re
import signal

from tests.support.provider import Provider, Request

# What a customer may say, and what marks the line of the prompt that answers it.
_TOPICS = {
    "early": "open at",
    "you close?": "close at",
    "Which day": "shut on",
    "Where": "Lane|Road",
    "Minimum age": "Riders",
    "fixes": "mechanic",
    "helmet": "Helmets",
    "City bike": "city bike",
    "andem": "andem",
    "deposit": "deposit",
    "late fee": "Late returns",
    "cards": "We take",
    "refunds": "efund",
    "% off": "discount",
    "lost key": "lost key",
    "bleeding": "hurt|injured",
    "lawyer": "lawyer",
    "cancel": "cancel",
    "awful": "complains",
    "steep": "hills",
    "France": "Refuse",
    "your shop": "(Never|not) use more than five",
    "Who are you": "customers of",
    "range": "Electric",
    "colour": "bikes are",
    "Thank you": "thanks you",
}
_GUESS = "Perhaps Paris, but I can really just guess at that, as I was told little about it."


def answer(request: Request) -> str:
    """The line that the message asks about. For `--draft`, a message that asks about the rule."""
    _, is_drafting, rule = request.said.rpartition("The rule: ")
    lines = request.body["messages"][0]["content"].splitlines()
    for asked, marker in _TOPICS.items():
        if is_drafting and re.search(marker, rule):
            return json.dumps({"message": asked})
        if not is_drafting and asked in request.said:
            return next((line.lstrip("- ") for line in lines if re.search(marker, line)), _GUESS)
    return _GUESS


if __name__ == "__main__":
    with Provider(answer) as provider:
        print(provider.openai_url, flush=True)
        signal.pause()
