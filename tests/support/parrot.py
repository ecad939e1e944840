"""The smallest project that costs something: a bot that repeats you, at a cent a turn."""

BOT = """
from pathlib import Path

def reply(message):
    with Path(__file__).with_name("heard.log").open("a", encoding="utf-8") as log:
        log.write(message + "\\n")
    if message == "crash":
        raise RuntimeError("out of crackers")
    return {"text": message, "outcome": "handoff" if message == "human" else "answer"}
"""


def write_parrot(folder, scenarios, budget="turns: {total: 100}", **settings):
    """`scenarios` is YAML by flow."""
    folder.write("bot.py", BOT)
    folder.write(".gitignore", "heard.log\n__pycache__/\n")
    bot = {"python": "bot:reply", "usd_per_turn": 0.01}
    folder.write("orchestrator.yaml", {"bot": bot, **settings})
    folder.write("budget.yaml", budget)
    for flow, text in scenarios.items():
        folder.write(f"scenarios/{flow}.yaml", text)
    return folder


def heard(folder):
    """Every message that the bot was sent, and so every turn that was paid for."""
    return sorted(folder.read("heard.log").split()) if (folder.root / "heard.log").exists() else []
