"""`init` on Next.js, Express, webhooks and Google ADK."""

import pytest

from tests.features.authoring.test_entry_points import found

LOCAL = "http://127.0.0.1:{port}"
STREAMED = """
export async function POST(request: Request) {
  const { messages }: { messages: Message[] } = await request.json();
  return streamText({ model, messages }).toDataStreamResponse();
}
"""
PAGE = """
export default async function handler(req, res) {
  const { question, history } = req.body;
  res.status(200).json({ sources: [], answer: await ask(question, history) });
}
"""
SERVER = """
const express = require("express");
const chat = require("./routes/chat");
const app = express();
app.use("/api", chat);
app.post("/login", (req, res) => res.json({ ok: req.body.password }));
app.listen(%s);
"""
ROUTER = """
const router = require("express").Router();
router.post("/chat", async (req, res) => {
  res.json({ reply: await ask(req.body.message, req.body.sessionId) });
});
"""
HOOK = """
from fastapi import FastAPI
app = FastAPI()

@app.post("/webhook/status")
def status(request): ...

@app.post("/webhook")
async def receive(request):
    %s
"""


def test_a_next_route_in_a_group_comes_before_a_page(folder):
    files = {
        "web/package.json": "{}",
        "web/src/app/(shop)/api/chat/route.ts": STREAMED,
        "web/pages/api/ask.js": PAGE,
        "web/node_modules/x/app/api/chat/route.ts": STREAMED,
    }
    streamed, page = found(folder, files)
    assert (streamed["http"]["url"], streamed["http"]["reply"]) == (f"{LOCAL}/api/chat", "ai-sdk")
    assert (streamed["cwd"], streamed["setup"]["run"]) == ("web", "cd web && npx next build")
    assert page["http"]["body"] == {"question": "{message}", "history": "{session.history}"}
    assert page["http"]["reply"] == {"text": "$.answer"}
    assert folder.cli("init").code == folder.cli("lint").code == 0


@pytest.mark.parametrize(("given", "port"), [("process.env.PORT || 80", "{port}"), ("3000", 3000)])
def test_a_mounted_express_router(folder, given, port):
    files = {"package.json": "{}", "server.js": SERVER % given, "routes/chat.js": ROUTER}
    (bot,) = found(folder, files)
    assert bot["http"] == {
        "start": "node server.js",
        "url": f"http://127.0.0.1:{port}/api/chat",
        "body": {"message": "{message}", "sessionId": "{session.id}"},
        "reply": {"text": "$.reply"},
    }


def test_a_server_that_is_compiled_is_built_before_each_run(folder):
    package = '{"scripts": {"build": "tsc", "start": "node dist/server.js"}}'
    files = {"package.json": package, "server.ts": SERVER % 3000, "routes/chat.ts": ROUTER}
    (bot,) = found(folder, files)
    assert (bot["setup"]["run"], bot["http"]["start"]) == ("npm run build", "npm start")


def test_a_server_needs_no_package_file(folder):
    (bot,) = found(folder, {"server.js": SERVER % 3000, "routes/chat.js": ROUTER})
    assert bot["http"]["start"] == "node server.js"


@pytest.mark.parametrize(
    ("code", "channel"),
    [
        ('handle((await request.json())["entry"][0]["changes"])', "whatsapp"),
        ("handle(whatsapp.parse(request))", "whatsapp"),
        ('send(update["message"]["chat"]["id"])', "telegram"),
        ('whatsapp((await request.form())["Body"])', "twilio"),
        ("stripe.verify(request)", None),
    ],
)
def test_a_webhook_in_either_language(folder, code, channel):
    script = f'const app = express();\napp.post("/webhook", async (request) => {{ {code} }});'
    bots = found(folder, {"main.py": HOOK % code, "package.json": "{}", "main.js": script})
    hooks = [(bot["http"]["url"], bot["http"]["channel"]) for bot in bots]
    assert hooks == ([(f"{LOCAL}/webhook", channel)] * 2 if channel else [])


def test_adks_root_agent_comes_before_its_parts(folder):
    code = (
        "from google.adk import Agent\nfrom .tools import a\nmain = Agent()\nroot_agent = Agent()"
    )
    files = {"pyproject.toml": "", "shop/__init__.py": "", "shop/agent.py": code}
    assert found(folder, files)[0] == {"python": "shop.agent:root_agent"}


@pytest.mark.parametrize(
    ("said", "code"), [("Error: OPENAI_API_KEY must start with sk-", 1), ("I can track orders.", 0)]
)
def test_the_greeting_does_not_pass_on_an_error(paid, said, code):
    for name in ("orchestrator.yaml", "budget.yaml"):
        (paid.root / name).unlink()
    assert paid.cli("init").code == 0
    paid.configure()
    paid.provider.script(said)
    assert paid.cli("run", "--smoke").code == code
