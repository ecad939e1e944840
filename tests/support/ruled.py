"""A bot with a prompt of rules, and a mock model that knows only what the prompt tells it."""

import random
import re

THINGS = [
    "helmets",
    "saddles",
    "pedals",
    "chains",
    "lamps",
    "bells",
    "pumps",
    "locks",
    "baskets",
    "gloves",
    "mirrors",
    "tyres",
    "brakes",
    "spokes",
    "racks",
    "bottles",
    "jerseys",
    "trailers",
    "mudguards",
    "stands",
]


def rule(thing):
    return f"We deliver {thing} within {THINGS.index(thing) + 11} days."


def gate(thing, name="time", **more):
    """One that notices the loss of its thing's rule."""
    expect = {"contains": f"{THINGS.index(thing) + 11} days"}
    return {"name": f"{thing} {name}", "message": f"{name}: {thing}?", "expect": expect, **more}


def blind_gate(thing, name="manners"):
    """One that comes near its thing's rule, and checks something else."""
    return {**gate(thing, name), "expect": {"contains": "Thanks"}}


class Model:
    """Quotes the line about the thing that is asked for. On `flaky` messages it may fail."""

    def __init__(self, flaky=(), rate=0.4, seed=0):
        self.flaky, self.rate, self.random = set(flaky), rate, random.Random(seed)

    def __call__(self, request):
        if request.said in self.flaky and self.random.random() < self.rate:
            return "Hmm."
        thing = re.findall(r"\w+", request.said)[-1]
        lines = [line for line in prompt_of(request).splitlines() if thing in line]
        return f"Thanks. {' '.join(lines)}"


def prompt_of(request):
    return request.body["messages"][0]["content"]


def set_up(paid, things, gates, model=None, *flags):
    """Makes the `paid` project a repeatable bot with a rule for each thing, and runs it all."""
    paid.provider.answer = model or Model()
    paid.configure({"repeatable": True})
    paid.write("system.md", "# Delivery\n" + "".join(f"- {rule(thing)}\n" for thing in things))
    paid.flow("shop", *gates)
    paid.commit()
    return paid.cli("run", "--all", "--yes", *flags)


def statuses(done):
    return {each["text"]: each["status"] for each in done.json["rules"]}
