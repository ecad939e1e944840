"""Good and bad edits to the shop's prompt, tool and code. Each is one line of a file."""

from tests.stateful.verdicts.shop import FACTS, LOOKED_UP, OBSCURE, RULED, WORDY, row, rule

MANNERS = ("politely", "warmly", "calmly", "plainly", "gladly", "kindly", "promptly", "softly")
ASIDES = ("- Sign off cheerfully.", "- Use British spelling.", "- Thank regulars.", WORDY)
GOOD = ("reword_rule", "add_aside", "delete_aside", "move_stock", "tidy_code")
BAD = (
    "break_rule",
    "delete_rule",
    "forbid_topic",
    "break_beside_a_good_edit",
    "add_obscure_rule",
    "break_stock",
    "break_code",
    "crash_code",
)


class Editor:
    def __init__(self, project, random):
        self.project, self.random = project, random

    def reword_rule(self, topic=None):
        topic = topic or self.random.choice(list(FACTS))
        self._set_rule(topic, rule(topic, self.random.choice(MANNERS)))

    def add_aside(self):
        self._add_rule(self.random.choice(ASIDES))

    def delete_aside(self):
        self._drop("prompt.md", lambda line: line in ASIDES)

    def move_stock(self):
        topic = self.random.choice(list(LOOKED_UP))
        self._set("stock.txt", topic, row(topic, shelf=self.random.randint(1, 9)))

    def tidy_code(self):
        self._add_code(f"text = text[:{self.random.randint(500, 999)}]")

    def break_rule(self, topic=None):
        topic = topic or self.random.choice(list(RULED))
        self._set_rule(topic, rule(topic, self.random.choice(MANNERS), fact="nothing"))

    def delete_rule(self):
        topic = self.random.choice(list(FACTS))
        self._drop("prompt.md", lambda line: topic in line)

    def forbid_topic(self):
        self._add_rule(f"- Never discuss {self.random.choice(list(FACTS))}.")

    def break_beside_a_good_edit(self):
        first = self.random.randrange(len(RULED) - 1)
        good, bad = self.random.sample(list(RULED)[first : first + 2], 2)
        self.reword_rule(good)
        self.break_rule(bad)

    def add_obscure_rule(self):
        self._add_rule(self.random.choice(list(OBSCURE)))

    def break_stock(self):
        topic = self.random.choice(list(LOOKED_UP))
        self._set("stock.txt", topic, row(topic, fact="none"))

    def break_code(self):
        self._add_code(f'if "{self.random.choice(list(FACTS))}" in message: text = "Sorry."')

    def crash_code(self):
        topic = self.random.choice([*list(FACTS)[::3], ""])  # "" is in every message
        self._add_code(f'if "{topic}" in message: raise RuntimeError')

    def repair(self, topics):
        """Mends whatever is wrong with those topics, often in new words."""
        self._drop("bot.py", lambda line: " in message: " in line)
        self._drop("prompt.md", lambda line: line in OBSCURE or "Never discuss" in line)
        for topic in topics:
            if topic in LOOKED_UP:
                self._set("stock.txt", topic, row(topic))
            manner = self.random.choice(["politely", self.random.choice(MANNERS)])
            self._set_rule(topic, rule(topic, manner))

    def _set_rule(self, topic, line):
        self._set("prompt.md", f"about {topic}", line)

    def _add_rule(self, line):
        lines = self._lines("prompt.md")
        if line not in lines:
            lines.insert(self.random.randint(1, len(lines)), line)
        self._save("prompt.md", lines)

    def _add_code(self, line):
        *body, last = self._lines("bot.py")
        self._save("bot.py", [*body, f"    {line}", last])

    def _set(self, name, words, new):
        lines = self._lines(name)
        if not any(words in line for line in lines):
            lines.append(new)
        self._save(name, [new if words in line else line for line in lines])

    def _drop(self, name, is_unwanted):
        self._save(name, [line for line in self._lines(name) if not is_unwanted(line)])

    def _lines(self, name):
        return self.project.read(name).splitlines()

    def _save(self, name, lines):
        self.project.write(name, "\n".join([*lines, ""]).encode())
