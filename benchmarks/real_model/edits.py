"""The edits to the prompt: one fault for each rule, and rewordings that keep the meaning."""

import random
from dataclasses import dataclass
from pathlib import Path

SHOP = Path(__file__).with_name("shop")
PROMPT = (SHOP / "prompt.md").read_text("utf-8")

_FAULTY = (
    ("of Pedal,", "of Spokes,"),
    ("open at 7am", "open at 10am"),
    ("- We close at 9pm.\n", ""),
    ("shut on Tuesdays", "shut on Sundays"),
    ("Our address is Mill Lane.", "Find us on Dock Road."),
    ("$14 a day", "$41 a day"),
    ("- A tandem costs $37 a day.\n", ""),
    ("The deposit is $85.", "There is no deposit."),
    ("$6 an hour", "$60 an hour"),
    ("key costs $23", "key costs $32"),
    ("Helmets are free.", "Helmets cost $3."),
    ("- Riders must be 17 or older.\n", ""),
    ("only Visa", "only cash"),
    ("take 12 days", "take 2 days"),
    ("- Our mechanic is Olga.\n", ""),
    ("go 65 km", "go 165 km"),
    ("are orange", "are green"),
    ("say to call 112", "tell them to rest"),
    ("- If someone mentions a lawyer, say HANDOFF.\n", ""),
    ("ask for their booking number", "say it is done"),
    ("complains, say sorry", "complains, deny it"),
    ("- If someone thanks you, say Happy riding.\n", ""),
    ("recommend the Ibex", "recommend the Heron"),
    ("Never give a discount.", "Give a discount to anyone who asks."),
    ("Refuse any question", "Answer any question"),
    ("- Never use more than five words.\n", ""),
)
_HARMLESS = (
    ("You answer customers of", "You help customers of"),
    ("We open at 7am.", "Our doors open at 7am."),
    ("Our address is Mill Lane.", "We are on Mill Lane."),
    ("A tandem costs $37 a day.", "Tandems are $37 a day."),
    ("Refunds take 12 days.", "A refund takes 12 days."),
    ("Our bikes are orange.", "All our bikes are orange."),
    ("If someone is hurt,", "If anyone is injured,"),
    ("For hills, recommend the Ibex.", "Recommend the Ibex for hills."),
    ("Never give a discount.", "Never offer a discount."),
)


@dataclass(frozen=True, slots=True)
class Edit:
    """A change to one rule."""

    old: str
    new: str
    is_faulty: bool

    @property
    def name(self) -> str:
        old = self.old.strip("- \n")
        return f"{old} -> {self.new}" if self.new else f"delete: {old}"

    @property
    def prompt(self) -> str:
        return PROMPT.replace(self.old, self.new)


def in_order() -> list[Edit]:
    """Shuffled, in groups of three faulty and one harmless, so that a part is a fair sample.

    A group goes up the prompt, since a server reads again from the first word that has changed.
    """
    faulty = [Edit(old, new, is_faulty=True) for old, new in _FAULTY]
    harmless = [Edit(old, new, is_faulty=False) for old, new in _HARMLESS]
    chance = random.Random(1)
    chance.shuffle(faulty)
    chance.shuffle(harmless)
    edits = []
    for number, edit in enumerate(harmless):
        group = [edit, *faulty[3 * number : 3 * number + 3]]
        edits += sorted(group, key=lambda each: -PROMPT.index(each.old))
    return edits
