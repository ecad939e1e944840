"""Turns a screen's function into a request handler, and its errors into pages."""

import asyncio
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler
from multidict import MultiDict

from orchestrator.core.errors import BadInput, Diagnostic
from orchestrator.features.ui.problems import problems_of
from orchestrator.features.ui.site import SITE, Site

Form = MultiDict[str]
Screen = Callable[[Site, Form], web.Response]


async def form_of(request: web.Request) -> Form:
    """The request's fields: those of its path, its query and its body."""
    given = (*request.match_info.items(), *request.query.items(), *(await request.post()).items())
    # A browser sends every line break as CRLF.
    return MultiDict((k, v.replace("\r\n", "\n")) for k, v in given if isinstance(v, str))


def in_thread(screen: Screen) -> Handler:
    """Screens read files and git, which must not hold up a run on the event loop."""

    async def handle(request: web.Request) -> web.Response:
        return await asyncio.to_thread(screen, request.app[SITE], await form_of(request))

    return handle


@web.middleware
async def errors_as_pages(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPNotFound as error:
        what = error.reason if error.reason != "Not Found" else "There is no such page"
        status, title, problems = 404, what, list[Diagnostic]()
    except web.HTTPException:
        raise
    except Exception as error:
        status = 422 if isinstance(error, BadInput | OSError) else 500
        title, problems = "Something needs fixing first", [*problems_of(error)]
    is_fetched = "Sec-Fetch-Dest" in request.headers and request.headers.get("Accept") == "*/*"
    is_part = is_fetched or request.method == "POST"
    template = "problem.html" if is_part else "error.html"
    return request.app[SITE].page(template, status, title=title, problems=problems)
