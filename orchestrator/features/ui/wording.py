"""Rewords the command line's messages for someone who has only the app.

Stored runs hold their notes as text, so this works on text. It is for our own messages, and never
for what a bot or a customer said.
"""

import re

_COMMANDS = "orchestrator|git|run|doctor|budget|history|measure|import|lint|bisect|init|coverage"
_COMMAND = re.compile(rf"(?<![\w\"'-])--[a-z]{{3}}|`(?:{_COMMANDS})\b|\borchestrator run\b")
_ASIDE = re.compile(r" \([^()]*\)")
_CLAUSE_END = re.compile(r"((?<=[.?!])\s+|; )")
_ASK = "Ask whoever looks after the project to"
# The verb of a sentence that tells the reader to edit a file which the app never edits.
_SETTING_ADVICE = re.compile(
    r"(?:^|(?<=[.?!]\s))(Add|Free|List|Lower|Raise|Set|Write)"
    r"(?=(?:(?!\.\s).)*\b(?:orchestrator|budget)\.yaml)"
)
_PLAINER = (
    (r"^not valid (YAML|JSON|XML)\b.*", "cannot be read here"),
    (r"\bof usd\.confirm_above", "that a run may spend without asking"),
    (r" \((?:usd\.(?:day|week)|full_runs_per_week) in budget\.yaml\)", ""),
    (r" \((?:gateway\.\w+|bot\.usd_per_turn|budget\.lock)[^()]*\)", ""),
    (r"\busd\.run in budget\.yaml", "the limit for one run"),
    (r"\busd\.smoke in budget\.yaml", "the limit for the smoke set"),
    (r"\busd\.change in budget\.yaml", "the budget for one change"),
    (r"The allowance is usd\.day and usd\.week in budget\.yaml", f"{_ASK} raise the allowance"),
    (r"This cap is usd\.confirm_above", "This cap is what a chat may spend without asking"),
    (
        r"(?:If it is new, `pip install|Add it under `prices`).*?(?=\nNothing was|$)",
        f"{_ASK} add it.",
    ),
    (r"\bmodels\.(judge|customer) is not set", "the project has none"),
    (r"\bbot\.model is not set", "the bot's model is not known"),
    (r"\bfrom bot\.usd_per_turn", "from a fixed price for each turn"),
    (r"\bturns\.slack allows", "the budget allows"),
    (r"Take `smoke: true` off a scenario", "Untick “In the smoke set” on a card"),
    (r"(?<![\w(])usd\.change\b(?! in )", "the budget for one change"),
    (r" Remove its `why` and `review_by`\.", ""),
    (r"^--all runs", "this runs"),
    (r"^--affected needs", "Knowing what has changed needs"),
    (r"what `doctor` measured", "a trial conversation"),
    (r"^Add `smoke: true` to the few", "Tick “In the smoke set” on the few cards"),
    (r"^Add a YAML file to the scenarios folder", "Write a card first"),
)


def plain(message: str) -> str:
    """The message less each clause and aside that names a command or a flag. It may be empty."""
    for pattern, words in _PLAINER:
        message = re.sub(pattern, words, message, flags=re.DOTALL)
    message = _SETTING_ADVICE.sub(lambda verb: f"{_ASK} {verb[0].lower()}", message)
    message = _ASIDE.sub(lambda aside: "" if _COMMAND.search(aside[0]) else aside[0], message)
    first, *rest = _CLAUSE_END.split(message)
    kept = "" if _COMMAND.search(first) else first
    for gap, clause in zip(rest[::2], rest[1::2], strict=True):
        if not _COMMAND.search(clause):
            kept += gap + clause if kept else clause
        elif kept and not kept.endswith((".", "?", "!")):
            kept += "."
    return kept
