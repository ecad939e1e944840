"""Ordinary things, about which a run and `budget update` must say nothing untrue."""

from tests.support.paid import BOT, scenario
from tests.support.provider import Answer

EMBEDS = """
answer = reply

def reply(message, session):
    if message == "no model":
        return message
    if message == "search":
        request = urllib.request.Request(
            os.environ["OPENAI_BASE_URL"] + "/embeddings",
            json.dumps({"model": "text-embedding-3-small", "input": message}).encode(),
            {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
        )
        urllib.request.urlopen(request).read()
    return answer(message, session)
"""


def test_an_embedding_with_no_usage_is_measured_and_is_no_change_of_model(paid):
    paid.write("bot.py", BOT + EMBEDS)
    paid.provider.answer = lambda r: Answer(r.said, usage=r.wire != "embeddings")
    paid.flow("shop", scenario("a", "search"), scenario("b"))
    first = paid.cli("run", "--all", "--yes")
    assert first.code == 0
    assert "cut short" not in " ".join(first.out.split())
    assert paid.cli("budget", "update", "--json").json["unmeasured"] == []
    assert paid.cli("run", "--all", "--yes", "--json").json["notes"] == []


def test_budget_update_ends_the_note_on_scenarios_that_need_no_model(paid):
    paid.write("bot.py", BOT + EMBEDS)
    paid.flow("shop", scenario("a", "no model"), scenario("b"), scenario("c", "no model"))
    options = ("run", "--flow", "shop", "--parallel", 1, "--json")
    assert "`budget update` ends this note" in paid.cli(*options).json["notes"][0]
    assert paid.cli("budget", "update", "--json").json["unmeasured"] == []
    assert paid.cli(*options).json["notes"] == []


def test_a_bot_whose_calls_are_never_seen_is_not_taken_to_need_no_model(paid):
    paid.write("bot.py", BOT + EMBEDS)
    paid.flow("shop", scenario("a", "no model"))
    paid.cli("run", "--flow", "shop")
    assert paid.cli("budget", "update", "--json").json["unmeasured"] == ["shop/a"]
