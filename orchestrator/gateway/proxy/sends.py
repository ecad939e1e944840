"""Keeps what a bot sends to a messaging platform from being delivered, and tells it that it was."""

import re
import secrets

from aiohttp import web

from orchestrator.gateway.proxy.environment import is_under
from orchestrator.gateway.proxy.proxy import OutsideCall

_META = r"/(messages|marketing_messages|calls)(/|$)"
_TELEGRAM = r"^/bot[^/]+/(test/)?(send|forward|copy|edit|answer|setMessageReaction|deleteMessage)"
_TWILIO = r"/(Messages|Calls|Verifications|Executions|Notifications)(\.json|\.xml)?/?$"
PLATFORMS = ("graph.facebook.com", "graph.instagram.com", "api.telegram.org", "twilio.com")


async def withhold(call: OutsideCall) -> web.Response | None:
    """A platform's answer to a send that succeeded, or None if the call sends nothing."""
    name = secrets.token_hex(16)
    if call.host == "api.telegram.org":  # it takes any HTTP method, and names in any case
        route = _TELEGRAM
        message = {"message_id": 1, "date": 1, "chat": {"id": 0, "type": "private"}}
        answer: dict[str, object] = {"ok": True, "result": message}
    elif call.query.get("method", call.method).upper() != "POST":
        return None
    elif is_under(call.host, "twilio.com"):
        route, answer = _TWILIO, {"sid": f"SM{name}", "status": "queued"}
    else:
        route, answer = _META, {"messaging_product": "whatsapp", "messages": [{"id": name}]}
    if not re.search(route, re.sub("/+", "/", call.path), re.IGNORECASE):
        return None
    await call.body()
    return web.json_response(answer, status=201 if route is _TWILIO else 200)
