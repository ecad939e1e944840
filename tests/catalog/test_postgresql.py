"""The recipe in docs/catalog.md, as it is printed, against a real server."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

import orchestrator
from tests.support.project import CHECKOUT

PAGE = (CHECKOUT / "docs" / "catalog.md").read_text(encoding="utf-8")
FREEZE, SETTINGS = re.findall(r"```\w+\n(.*?)```", PAGE.partition("## PostgreSQL")[2], re.DOTALL)
INITDB = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=0)
DUMP = """
    CREATE TABLE phones (name text, price numeric, stock int);
    INSERT INTO phones VALUES ('Nova 17 Pro', 1099, 5), ('Nova 17 Pro Max', 1399, 5);
"""
BOT = """
    import subprocess

    def reply(message):
        sell = "UPDATE phones SET stock = stock - 1 WHERE price = 1399 RETURNING name, stock"
        return subprocess.check_output(["psql", "-XqAt", "-F", ": ", "-c", sell], text=True)
"""


@pytest.fixture
def server(monkeypatch):
    if not INITDB:
        pytest.skip("PostgreSQL's initdb is not installed")
    programs = Path(INITDB).resolve().parent
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    for name, value in {"PGHOST": "127.0.0.1", "PGPORT": port, "PGUSER": "shop"}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    user = "nobody" if os.geteuid() == 0 else None  # the server does not run as root
    with tempfile.TemporaryDirectory() as data:
        if user:
            shutil.chown(data, user)

        def run(program, *args):
            command = [programs / program, "-D", data, *args]
            subprocess.run(command, user=user, cwd=data, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "--auth=trust", "--username=shop")
        run("pg_ctl", "start", "-l", "log", "-o", "-F -h 127.0.0.1 -k ''")
        try:
            yield
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


def test_each_scenario_writes_to_its_own_clone(folder, server):
    folder.write("dump.sql", DUMP)
    subprocess.run(["sh", "-ec", FREEZE], cwd=folder.root, check=True)
    folder.write("bot.py", BOT)
    sells = {"message": "One, please", "expect": {"contains": "Max: 4"}}
    confuses = {"message": "One, please", "expect": {"mentions": "17 Pro"}}
    folder.write("scenarios/shop.yaml", [sells, sells, confuses])
    config = folder.write("orchestrator.yaml", SETTINGS)

    run = orchestrator.run(config=config, flow="shop")

    assert [result.status for result in run.results] == ["passed", "passed", "failed"]
    assert not any("altered" in note for note in run.notes)
    listing = "SELECT datname FROM pg_database WHERE datname LIKE 'shop%'"
    left = subprocess.check_output(["psql", "-XAt", "postgres", "-c", listing], text=True)
    assert left.split() == ["shop_frozen"]
