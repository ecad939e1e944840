import time


def answer(request):
    last = request["messages"][-1]
    if "rude" in request["messages"][0]["content"]:
        return "Go away."
    if last["role"] == "tool":
        return "It has shipped."
    if last["content"].isdigit():
        return {"tool_calls": [{"name": "lookup_order", "arguments": {"id": last["content"]}}]}
    if last["content"] == "Thanks":
        time.sleep(0.3)  # the run is stopped here
        return "You are welcome."
    return "What is the order number?"
