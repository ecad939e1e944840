"""`init` in a project that has a bot."""

import shutil

import pytest
import yaml

from orchestrator.cli import init as command
from orchestrator.features.authoring.entry_points import find_entry_points
from tests.support.project import CHECKOUT

GREETING = "scenarios/greeting.yaml"
AGENT = "from pydantic_ai import Agent\nagent = Agent('openai:gpt-5.4-mini')\n"
GRAPH = "from langgraph.graph import StateGraph\ngraph = StateGraph(dict).compile()\n"
ASK = "def ask(prompt):\n    return client.chat.completions.create(messages=prompt)\n"
REPLY = "from llm import ask\ndef handle(message, history):\n    return ask(message)\n"


def found(folder, files):
    for name, text in files.items():
        folder.write(name, text)
    return [each.settings for each in find_entry_points(folder.root)]


@pytest.mark.parametrize(
    ("file", "name"),
    [("agents_bot", "triage"), ("langgraph_bot", "graph"), ("pydantic_ai_bot", "agent")],
)
def test_it_finds_each_frameworks_bot(folder, file, name):
    shutil.copy(CHECKOUT / f"tests/frameworks/bots/{file}.py", folder.root)
    assert found(folder, {})[0] == {"python": f"{file}:{name}"}


@pytest.mark.parametrize(
    ("files", "settings"),
    [
        ({"app/bot.py": AGENT}, {"python": "app.bot:agent"}),
        ({"app/__init__.py": AGENT}, {"python": "app:agent"}),
        ({"bot.py": "\ufeff" + AGENT.replace("\n", "\r\n")}, {"python": "bot:agent"}),
        (
            {"pyproject.toml": "", "src/shop/bot.py": AGENT},
            {"python": "shop.bot:agent", "env": {"PYTHONPATH": "src"}},
        ),
        (
            {"src/bot.py": "import src.db\n" + AGENT, "src/db.py": ""},
            {"python": "src.bot:agent"},
        ),
        (
            {"api/bot.py": "import db\n" + AGENT, "api/db.py": "", "api/venv/bin/python": ""},
            {"python": "bot:agent", "cwd": "api", "interpreter": "api/venv"},
        ),
        (
            {"back-end/air/agents.py": "import agents as a\ndesk: a.Agent = a.Agent[int]('x')"},
            {"python": "air.agents:desk", "cwd": "back-end"},
        ),
        (
            {"air/agents.py": "", "air/desk.py": "from agents import Agent\ndesk = Agent('x')"},
            {"python": "air.desk:desk"},
        ),
        (
            {"one/src/shop/bot.py": "from . import db\n" + AGENT},
            {"python": "shop.bot:agent", "cwd": "one", "env": {"PYTHONPATH": "src"}},
        ),
        (
            {"a.py": GRAPH, "b.py": GRAPH, "langgraph.json": '{"graphs": {"x": "./b.py:graph"}}'},
            {"python": "b:graph"},
        ),
        (
            {"make.py": "import langgraph\ndef make():\n  g = b.compile()\n  return g"},
            {"python": "make:make"},
        ),
        (
            {
                "make.py": "import langgraph\ndef make(x): return x.compile()",
                "run.py": "from make import make\nshop = make(1)",
            },
            {"python": "run:shop"},
        ),
        ({"llm.py": ASK, "web.py": REPLY}, {"python": "web:handle"}),
        ({"examples/agent.py": AGENT, "llm.py": ASK}, {"python": "llm:ask"}),
        (
            {"c.py": "class C:\n def say(self, said: str): return c.messages.create(model='m')"},
            {"python": "c:C.say"},
        ),
    ],
)
def test_the_likeliest_comes_first_with_the_settings_that_import_it(folder, files, settings):
    assert found(folder, files)[0] == settings


MODELS = """
class Asked(BaseModel):
    thread_id: str
    question: str = Field(..., min_length=1)
    customer_id: int
    image: str | None = None
class Answered(BaseModel):
    message: str
    answer: str
"""
ROUTER = """
from fastapi import APIRouter
from llm import ask
from models import Answered, Asked
router = APIRouter(prefix="/chat")
@router.post("/send", response_model=Answered)
async def chat(asked: Asked, db=Depends(database)):
    return make(ask(asked.question))
@router.post("/feedback")
def feedback(asked: Asked):
    return {"message": "Thanks"}
"""
APPLICATION = """
from fastapi import FastAPI
from routes import chat, orders
def create():
    made = FastAPI()
    made.include_router(orders.router, prefix="/orders")
    made.include_router(chat.router, prefix="/api")
    return made
api = create()
"""
FLASK = """
import flask
from llm import ask
app = flask.Flask(__name__)
@app.route("/talk", methods=["POST"])
def talk():
    data = flask.request.get_json()
    if "userMessage" not in data:
        return flask.jsonify({"message": "Say something"}), 400
    return flask.jsonify(response=ask(data["userMessage"], data.get("history", [])))
"""
FASTAPI = {"llm.py": ASK, "models.py": MODELS, "routes/chat.py": ROUTER, "main.py": APPLICATION}


def test_a_fastapi_route_is_written_with_the_context_that_it_needs(folder):
    assert len(found(folder, {**FASTAPI, "graph.py": GRAPH})) == 3
    done = folder.cli("init")
    assert "`POST /api/chat/send`, the HTTP route at routes/chat.py:" in done.text
    assert "needs customer_id" in done.text and '"customer_id": 1' in folder.read(GREETING)
    assert yaml.safe_load(folder.read("orchestrator.yaml"))["bot"]["http"] == {
        "start": "uvicorn main:api --port {port}",
        "url": "http://127.0.0.1:{port}/api/chat/send",
        "body": {
            "thread_id": "{session.id}",
            "question": "{message}",
            "customer_id": "{session.context.customer_id}",
        },
        "reply": {"text": "$.answer"},
    }
    assert folder.cli("plan", "--smoke").code == 0


def test_a_flask_route_is_read_from_the_keys_that_it_uses(folder):
    assert found(folder, {"llm.py": ASK, "web.py": FLASK})[0]["http"] == {
        "start": "flask --app web:app run --port {port}",
        "url": "http://127.0.0.1:{port}/talk",
        "body": {"userMessage": "{message}", "history": "{session.history}"},
        "reply": {"text": "$.response"},
    }


SESSIONS = """
from fastapi import FastAPI
from llm import ask
app = FastAPI()
class Start(BaseModel):
    plan: int
    title: str | None = None
class Said(BaseModel):
    content: str
class Exchange(BaseModel):
    user_message: Said
    assistant_message: Said
@app.post("/shops/{shop}/threads")
def start(shop: str, given: Start):
    return {"thread_id": new_thread()}
@app.post("/shops/{shop}/threads/{id}/messages")
def send(shop: str, id: str, said: Said) -> Exchange:
    return store(ask(said.content))
"""


def test_a_route_under_a_conversation_that_the_server_starts_opens_one_first(folder):
    threads = "http://127.0.0.1:{port}/shops/{session.context.shop}/threads"
    assert found(folder, {"llm.py": ASK, "web.py": SESSIONS})[0]["http"] == {
        "start": "uvicorn web:app --port {port}",
        "open": {
            "url": threads,
            "body": {"plan": "{session.context.plan}"},
            "keep": {"conversation": "$.thread_id"},
        },
        "url": threads + "/{conversation}/messages",
        "body": {"content": "{message}"},
        "reply": {"text": "$.assistant_message.content"},
    }
    assert "needs shop, plan" in folder.cli("init").text
    assert folder.cli("plan", "--smoke").code == 0


def test_a_conversations_id_in_a_path_is_ours_if_no_route_starts_one(folder):
    web = FLASK.replace('"/talk"', '"/talk/<string:chat_id>"')
    http = found(folder, {"llm.py": ASK, "web.py": web})[0]["http"]
    assert http["url"].endswith("/talk/{session.id}") and "open" not in http


@pytest.mark.parametrize("files", [{}, {"server.js": "serve()"}])
def test_only_a_folder_with_no_code_gets_the_toy(folder, files):
    assert found(folder, files) == []
    assert ("No bot was found" in folder.cli("init").text) == bool(files)
    assert (folder.root / "starter_bot").exists() == (not files)
    if files:
        assert "repeatable" not in folder.read("orchestrator.yaml")
        assert [file.name for file in folder.root.glob("scenarios/*")] == ["greeting.yaml"]
        done = folder.cli("doctor")
        assert done.code == 2 and "orchestrator.yaml:3: `bot` is missing" in done.text


@pytest.mark.parametrize(
    "change", [("database", "current_user"), (", response_model=Answered", "")]
)
def test_a_route_with_a_login_or_an_unknown_reply_is_listed_after_an_agent(folder, change):
    files = {**FASTAPI, "graph.py": GRAPH, "routes/chat.py": ROUTER.replace(*change)}
    first, *others = found(folder, files)
    listed = folder.cli("init").text.partition("in orchestrator.yaml:")[2].partition("If coding")[0]
    assert first == {"python": "graph:graph"} and "http" in others[0]
    assert yaml.safe_load(listed.partition("{python")[0]) == others[0]


def test_it_passes_over_what_is_no_bot(folder):
    files = {
        "tests/bot.py": AGENT,
        "env/pyvenv.cfg": "",
        "env/lib/bot.py": AGENT,
        "broken.py": "def (",
        "binary.py": "\0",
        "own.py": "from people import Agent\nagent = Agent()",
        "pattern.py": "import re, langgraph\nword = re.compile('a')",
        "script.py": "import agents\nif __name__ == '__main__':\n  agent = agents.Agent('x')",
        "sms.py": "def send(text): return twilio.messages.create(body=text)",
        "list.py": ASK.replace("prompt", "messages"),
        "more.py": ASK.replace("ask(prompt)", "ask(prompt, database)"),
    }
    assert found(folder, files) == []
    assert "No bot was found" in folder.cli("init").text


def test_init_wires_in_the_likeliest_without_running_it_and_lists_the_rest(folder):
    folder.write("pyproject.toml", "")
    folder.write("src/shop/llm.py", "open('imported', 'w')\n" + ASK.replace("client.", "C()."))
    folder.write("src/shop/bot.py", "def reply(message):\n    return 'Hi there' or ask(message)\n")
    done = folder.cli("init", "--json")
    assert done.json["bot"]["settings"]["python"] == "shop.bot:reply"
    assert "{python: shop.llm:ask, env: {PYTHONPATH: src}}" in done.err
    assert done.err.endswith("Next: orchestrator doctor\n")
    assert not {"imported", "starter_bot"} & {path.name for path in folder.root.iterdir()}
    assert len(folder.read("orchestrator.yaml").splitlines()) <= 7
    assert folder.cli("budget", "check").code == 0

    run = folder.cli("run", "--smoke", "--json", env={"OPENAI_API_KEY": "unused"})
    assert [result["status"] for result in run.json["results"]] == ["passed"]


def test_committing_what_init_wrote_leaves_the_gates_checked(folder):
    folder.write("llm.py", ASK)
    folder.write("bot.py", "def reply(message):\n    return 'Hi there' or ask(message)\n")
    folder.commit()
    folder.cli("init")
    key = {"OPENAI_API_KEY": "unused"}
    assert folder.cli("run", "--smoke", env=key).code == 0
    folder.commit()
    assert folder.cli("run", "--affected", "--json", env=key).json["debt"]["unchecked"] == []


@pytest.mark.parametrize(
    ("typed", "target"), [("\n", "web:handle"), ("7\n2\n", "llm:ask"), ("0\n", "app.bot:reply")]
)
def test_at_a_terminal_it_asks(folder, monkeypatch, typed, target):
    monkeypatch.setattr(command, "can_prompt", lambda as_json: True)
    found(folder, {"llm.py": ASK, "web.py": REPLY})
    assert "2. `ask`, the function at llm.py:1" in folder.cli("init", stdin=typed).text
    assert f"python: {target}" in folder.read("orchestrator.yaml")
