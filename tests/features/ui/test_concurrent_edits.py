"""Several editors open one file, which also changes on disk, and then they save in a random order.

Every word names the scenario that it was meant for, so a word on another scenario shows.
"""

import random
from itertools import count

import pytest
import yaml

from tests.support.ui import card_form, code_form

FILE = "scenarios/shop.yaml"
BOXES = ("contains", "not_contains")


class Scene:
    def __init__(self, app, paid, seed):
        self.app, self.paid, self.chance = app, paid, random.Random(seed)
        self.numbers = count()

    def entry(self):
        owner = f"s{next(self.numbers)}"
        name = {"name": f"{owner} name"} if self.chance.random() < 0.5 else {}
        checks = {box: [f"{owner} {box} first"] for box in BOXES}
        return {**name, "messages": [f"{owner} hello"], "expect": checks}

    def entries(self):
        return yaml.safe_load(self.paid.read(FILE))

    def text_of(self, entries):
        return yaml.safe_dump(entries, sort_keys=False, default_flow_style=self.style)

    def add_a_word(self, entry):
        word = f"{owner_of(entry)} word {next(self.numbers)}."
        place = self.chance.choice([*BOXES, "messages"])
        (entry["expect"].get(place) or entry["messages"]).append(word)
        return word

    def open_an_editor(self):
        """The form that it will send, and the word that was typed into it."""
        entries = self.entries()
        index = self.chance.randrange(len(entries))
        entry = entries[index]
        word = self.add_a_word(entry)
        if self.chance.random() < 0.4:
            return code_form(self.app, self.text_of(entries)), word
        typed = {box: "\n".join(entry["expect"][box]) for box in BOXES}
        typed |= {"message": entry["messages"], "origin": [0, -1]}
        return card_form(self.app, f"shop/{entry.get('name', f'case {index + 1}')}", **typed), word

    def change_on_disk(self):
        """Returns the word that it added, if it added one."""
        entries, word = self.entries(), None
        index = self.chance.randrange(len(entries))
        match self.chance.randrange(6):
            case 0 | 1:
                entries.insert(self.chance.randint(0, len(entries)), self.entry())
            case 2 if len(entries) > 1:
                del entries[index]
            case 3 if "name" in entries[index]:
                entries[index]["name"] += " renamed"
            case 4:
                entries.append(entries.pop(index))
            case _:
                word = self.add_a_word(entries[index])
        self.paid.write(FILE, self.text_of(entries))
        return word


def owner_of(entry):
    return entry["messages"][0].split()[0]


def words_of(entry):
    return [*entry["messages"], *(word for box in BOXES for word in entry["expect"][box])]


@pytest.mark.parametrize("seed", range(3))
def test_no_edit_is_lost_or_lands_on_another_scenario(app, paid, seed):
    scene, saved, asked = Scene(app, paid, seed), 0, 0
    for _ in range(10):
        scene.style = scene.chance.choice([False, None])  # lists over several lines, or on one
        paid.write(FILE, scene.text_of([scene.entry() for _ in range(4)]))
        editors = [scene.open_an_editor() for _ in range(3)]
        for form, word in editors:
            if scene.chance.random() < 0.6:
                scene.change_on_disk()
            before = scene.entries()

            status = app.post("/save", form).status

            after = scene.entries()
            if status == 409:
                asked += 1
                assert after == before
                continue
            saved += 1
            assert status == 204
            assert [e.get("name") for e in after] == [e.get("name") for e in before]
            for old, new in zip(before, after, strict=True):
                added = [word] if word.startswith(f"{owner_of(old)} ") else []
                assert sorted(words_of(new)) == sorted([*words_of(old), *added])
            assert word in paid.read(FILE)
    assert saved > 2 * asked, "asking about everything would lose nothing either"
