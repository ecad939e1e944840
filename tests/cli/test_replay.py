from tests.support.paid import scenario
from tests.support.provider import Answer
from tests.support.replays import chat, write_log


def test_the_example_log_has_one_change(folder):
    folder.copy_example()
    done = folder.cli("replay", "examples/shop/chats.jsonl", "--fail-on-change", "--json")
    assert done.code == 1
    assert [r["id"] for r in done.json["results"] if r["status"] != "same"] == ["c106"]
    assert (done.json["format"], done.json["simulated"]) == (1, True)
    assert "the outcome was answer, and is now handoff" in done.text
    assert "6 conversations against the logged replies: 5 same, 1 changed." in done.text


def test_mocked_tools_on_both_sides(paid):
    url = f"{paid.provider.url}/shop"
    tool = {"name": "look", "description": "Looks.", "url": url, "mock": {"a": 1}}
    paid.provider.script(Answer(tools=[("look", {})]))
    bot = {"model": "openai:gpt-4.1", "chat": {"system": "system.md", "tools": [tool]}}
    providers = {"openai": {"base_url": paid.provider.openai_url}}
    paid.write("orchestrator.yaml", {"bot": bot, "providers": providers})
    paid.flow("sales", scenario("greets"))
    write_log(paid, chat("hello"))
    paid.commit()
    done = paid.cli("replay", "chats.jsonl", "--base", "main", "--mock-tools", "--fail-on-change")
    assert done.code == 0 and "1 same, 0 changed" in done.text, done.text
    assert [request.wire for request in paid.provider.requests] == ["chat", "chat"]
