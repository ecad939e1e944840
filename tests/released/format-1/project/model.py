def answer(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return "Your Nova 17 Pro has shipped."
    if last["content"].isdigit():
        return {"tool_calls": [{"name": "lookup_order", "arguments": {"id": last["content"]}}]}
    return "What is the order number?"
