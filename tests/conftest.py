"""What every test shares: a sealed environment, the project fixtures and `--fast`."""

import gc
import os
import shutil
import signal
import socket
from pathlib import Path

import certifi
import pytest
from hypothesis import settings

from orchestrator.core import secrets
from orchestrator.providers.vendor_keys import CLOUD_ACCESS, MODEL_KEYS
from tests.support.paid import Paid
from tests.support.project import CHECKOUT, Folder
from tests.support.provider import Provider

pytest_plugins = ["tests.support.fast"]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")

VOCABULARY = os.environ.get("TIKTOKEN_CACHE_DIR", str(CHECKOUT / ".cache" / "tiktoken"))
OUTSIDE = (
    "ORCHESTRATOR_",
    "OPENAI_",
    "ANTHROPIC_",
    "GOOGLE_",
    "GEMINI_",
    "AWS_",
    "AZURE_",
    "GITHUB_",
    "GIT_",
)


def pytest_configure():
    # The SDKs that tests import are a great many objects, which each collection would walk.
    gc.set_threshold(50_000)
    # A shell's background job ignores Ctrl-C, and the commands that tests interrupt would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def one_authority(tmp_path_factory):
    """A bundle of one certificate. Every SDK client loads its bundle, and the usual one is slow."""
    first, end, _ = certifi.contents().partition("-----END CERTIFICATE-----")
    path = tmp_path_factory.mktemp("tls") / "authority.pem"
    path.write_text(f"{first}{end}\n", encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def dead_end():
    """The URL of a proxy that refuses every connection, so that a run's tunnels lead nowhere."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(autouse=True)
def sealed_environment(monkeypatch, tmp_path_factory, one_authority, dead_end):
    """No test sees a real key, the developer's settings or the network."""
    for name in list(os.environ):
        is_key = name.endswith("_API_KEY") or name in (*MODEL_KEYS, *CLOUD_ACCESS)
        is_proxy = name.upper().endswith("_PROXY")
        if name.startswith(OUTSIDE) or is_key or is_proxy or name in ("CI", "FORCE_COLOR"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(secrets, "_known", secrets.NO_SECRETS)  # not those of an earlier test
    monkeypatch.setenv("HTTPS_PROXY", dead_end)
    monkeypatch.setenv("NO_PROXY", "localhost,127.0.0.1")
    monkeypatch.setenv("ORCHESTRATOR_OFFLINE", "1")
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", VOCABULARY)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("SSL_CERT_FILE", str(one_authority))
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)


@pytest.fixture
def folder(tmp_path):
    """An empty project folder."""
    return Folder(tmp_path / "project")


@pytest.fixture
def paid(tmp_path):
    """A project with a bot, a loopback provider and no scenarios yet."""
    with Provider() as provider:
        yield Paid(tmp_path / "paid", provider)


@pytest.fixture(scope="module")
def browser():
    """For one module only, since its event loop cannot share a thread with an async test's."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def shared_data():
    data = Path(CHECKOUT.parent, "shared", "data")
    if not data.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return data
