import json

import pytest

from orchestrator.recordings.differences import differences


def request(body):
    """The body at the path of the API whose fields it has."""
    written = json.dumps(body)
    for path, fields in {
        "/interactions": ("function_result", "previous_interaction_id"),
        "/models/m:generateContent": ("contents", "systemInstruction", "generationConfig"),
        "/responses": ("input", "instructions", "previous_response_id"),
        "/model/m/converse": ("toolResult",),
        "/messages": ("tool_result",),
    }.items():
        if any(f'"{field}"' in written for field in fields):
            return {"path": path, "body": body}
    return {"path": "/messages" if "system" in body else "/chat/completions", "body": body}


def chat(**contents):
    return {"messages": [{"role": r.rstrip("_"), "content": c} for r, c in contents.items()]}


def tools(**descriptions):
    return {"tools": [{"function": {"name": n, "description": d}} for n, d in descriptions.items()]}


def claude_result(output):
    return chat(user="hi", user_=[{"type": "tool_result", "content": output}])


def gemini_prompt(text):
    return {"systemInstruction": {"parts": [{"text": text}]}}


@pytest.mark.parametrize(
    ("old", "new", "where"),
    [
        (chat(system="a\nb", user="x"), chat(system="a\nc", user="y"), "system prompt, line 2"),
        (chat(developer="a"), chat(developer="a\nmore"), "system prompt, line 2"),
        ({"system": [{"text": "a\nb"}]}, {"system": [{"text": "a\nc"}]}, "system prompt, line 2"),
        ({"instructions": "a"}, {"instructions": "b"}, "system prompt, line 1"),
        (gemini_prompt("a\nb"), gemini_prompt("a\nc"), "system prompt, line 2"),
        (chat(user="a", user_="b"), chat(user="a", user_="c"), "user message 2, line 1"),
        (chat(user="a", tool="1"), chat(user="a", tool="2"), "tool result 1, line 1"),
        (claude_result("1"), claude_result("2"), "tool result 1, line 1"),
        ({"input": "a"}, {"input": "b"}, "input message 1, line 1"),
        (chat(user="a"), chat(user="a", assistant="b"), "the number of messages, which was 1"),
        (tools(find="a", book="b"), tools(find="a", book="c"), "tool book, changed"),
        (tools(find="a"), tools(find="a", book="b"), "tool book, added"),
        (tools(find="a", book="b"), tools(find="a"), "tool book, removed"),
        (tools(find="a", book="b"), tools(book="b", find="a"), "tools"),
        ({"model": "gpt-4.1"}, {"model": "gpt-5", "seed": 1}, "model, which was gpt-4.1"),
        ({"temperature": 0}, {"temperature": 1}, "temperature"),
        (chat(user="a"), chat(user="a"), None),
    ],
)
def test_where_two_requests_first_differ(old, new, where):
    assert next(map(str, differences(request(old), request(new))), None) == where


@pytest.mark.parametrize(
    ("old", "new", "kinds"),
    [
        (chat(system="a", user="x"), chat(system="b", user="x"), ["instructions"]),
        (chat(system="a", tool="1"), chat(system="b", tool="2"), ["instructions", "conversation"]),
        (chat(system="a"), chat(system="b", user="x"), ["instructions", "conversation"]),
        (chat(user="a"), chat(system="b", user="a"), ["instructions"]),
        (gemini_prompt("a"), gemini_prompt("b"), ["instructions"]),
        (tools(find="a", book="b"), tools(find="c", book="d"), ["tool", "tool"]),
        ({"model": "gpt-4.1"}, {"model": "gpt-5", "seed": 1}, ["model", "settings"]),
        ({"previous_response_id": "a"}, {"previous_response_id": "b"}, ["conversation"]),
    ],
)
def test_one_difference_hides_no_other(old, new, kinds):
    assert [each.kind for each in differences(request(old), request(new))] == kinds


def calls_and_results(wire, second):
    """Two tools called side by side, as each API writes that."""
    both = [("1", "find", "ok"), ("2", "price", second)]
    if wire == "chat":
        calls = [{"id": i, "function": {"name": name}} for i, name, _ in both]
        results = [{"role": "tool", "tool_call_id": i, "content": out} for i, _, out in both]
        return {"messages": [{"role": "assistant", "tool_calls": calls}, *results]}
    if wire == "responses":
        calls = [{"type": "function_call", "call_id": i, "name": name} for i, name, _ in both]
        results = [{"type": "function_call_output", "call_id": i, "output": o} for i, _, o in both]
        return {"input": calls + results}
    if wire == "interactions":
        calls = [{"type": "function_call", "id": i, "name": name} for i, name, _ in both]
        results = [{"type": "function_result", "call_id": i, "result": o} for i, _, o in both]
        return {"input": calls + results}
    if wire == "converse":
        calls = [{"toolUse": {"toolUseId": i, "name": name}} for i, name, _ in both]
        results = [{"toolResult": {"toolUseId": i, "content": [{"text": o}]}} for i, _, o in both]
        return chat(assistant=calls, user=results)
    if wire == "gemini":
        parts = [{"functionResponse": {"name": n, "response": {"out": o}}} for _, n, o in both]
        return {"contents": [{"role": "user", "parts": parts}]}
    calls = [{"type": "tool_use", "id": i, "name": name} for i, name, _ in both]
    results = [{"type": "tool_result", "tool_use_id": i, "content": out} for i, _, out in both]
    return chat(assistant=calls, user=results)


@pytest.mark.parametrize(
    "wire", ["chat", "responses", "gemini", "anthropic", "interactions", "converse"]
)
def test_a_changed_result_names_its_tool(wire):
    old, new = (request(calls_and_results(wire, price)) for price in ("$5", "$6"))
    [found] = differences(old, new)
    assert (found.tool, found.speaker, found.keeps_reply_usable) == ("price", "tool", True)


@pytest.mark.parametrize(
    ("setting", "is_usable"),
    [
        (lambda value: {"generationConfig": {"temperature": value}}, True),
        (lambda value: {"generationConfig": {"responseSchema": {"maxItems": value}}}, False),
        (lambda value: {"response_format": {"maxItems": value}}, False),
        (lambda value: {"previous_interaction_id": f"id_{value}"}, False),
    ],
)
def test_an_older_reply_is_unusable_in_another_form_or_history(setting, is_usable):
    [found] = differences(request(setting(1)), request(setting(2)))
    assert found.keeps_reply_usable == is_usable


@pytest.mark.parametrize(
    ("heading", "name"),
    [
        ("## Refunds", "Refunds"),
        ("<refunds>", "refunds"),
        ("REFUNDS", "REFUNDS"),
        ("Refunds:", "Refunds"),
    ],
)
def test_an_edited_line_comes_with_its_heading(heading, name):
    old, new = (chat(system=f"# Shop\nHi.\n\n{heading}\nAsk why.\n{days}\nBye.") for days in "57")
    [difference] = differences(request(old), request(new))
    assert [(h.heading, h.removed, h.added) for h in difference.hunks] == [(name, ("5",), ("7",))]
