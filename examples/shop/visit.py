"""What the website tells the bot about this visit, as the model is shown it."""

from .catalog import sizes_of


def notes(session):
    """No clock and no ids: the same conversation always makes the same request."""
    viewed = sizes_of((session.page or "").removeprefix("/phones/").replace("-", " "))
    facts = {
        "language": session.context.get("language"),
        "viewing": viewed[0]["name"] if viewed else None,
        "action_result": (session.action_result or {}).get("result"),
    }
    lines = [f"{name}: {value}" for name, value in facts.items() if value]
    return "\n".join(["# About this visit", *lines]) if lines else ""


def page_tools(session):
    """The page's own actions, offered to the model as tools."""
    return [
        {
            "type": "function",
            "function": {
                "name": action["name"],
                "description": action["description"],
                "parameters": action.get("inputSchema") or {"type": "object", "properties": {}},
            },
        }
        for action in session.actions
    ]
