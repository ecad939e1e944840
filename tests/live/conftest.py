"""A real model on loopback. Only `make test-live` collects these tests, by naming the server."""

import os

import pytest

from tests.live.server import MODEL, Tap, serving

TRANSFORMERS = os.environ.get("LIVE_TRANSFORMERS")
collect_ignore_glob = [] if TRANSFORMERS else ["*"]


@pytest.fixture(scope="session")
def port(tmp_path_factory):
    with serving(TRANSFORMERS, tmp_path_factory.mktemp("server") / "log.txt") as port:
        yield port


@pytest.fixture
def tap(port):
    with Tap(port) as tap:
        yield tap


@pytest.fixture
def live(folder, tap):
    """Writes a project in which the model plays every part, and has a made-up price."""

    def project(bot, *scenarios, output_limit=48):
        model = f"openai:{MODEL}"
        settings = {
            "bot": {"model": model, "repeatable": True, **bot},
            "models": {"judge": model, "customer": model},
            "providers": {"openai": {"base_url": tap.url}},
            "gateway": {"output_limit": output_limit, "retries": 0},
            "parallel": 1,
            "timeout": 170,
        }
        folder.write("orchestrator.yaml", settings)
        folder.write("budget.yaml", {"prices": {model: {"input": 2, "output": 8}}})
        folder.write("prompt.md", "You work in a phone shop. Answer in one short sentence.\n")
        folder.write("scenarios/live.yaml", list(scenarios))
        return folder

    return project
