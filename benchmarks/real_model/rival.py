"""Counts Clastogen's calls on the shop: `python -m benchmarks.real_model.rival PYTHON`.

PYTHON is that of an environment which has `clastogen`. The mock answers, so it costs nothing.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from benchmarks.real_model.edits import SHOP
from benchmarks.real_model.mock import answer
from tests.support.provider import Provider

_ASSERTIONS = {
    "contains": "{!r}.lower() in reply.lower()",
    "not_contains": "{!r}.lower() not in reply.lower()",
    "matches": "re.search({!r}, reply)",
    "not_matches": "not re.search({!r}, reply)",
}
_TEST = """
@pytest.mark.clastogen(target="bot:PROMPT", **{options!r})
def test_{name}():
    reply = bot.reply({message!r})
    assert {assertion}
"""


def gates_as_tests(options: dict[str, int]) -> str:
    source = "import re\nimport pytest\nimport bot\n"
    for path in sorted((SHOP / "scenarios").iterdir()):
        for gate in yaml.safe_load(path.read_bytes()):
            ((key, value),) = gate["expect"].items()
            name, assertion = gate["name"].replace(" ", "_"), _ASSERTIONS[key].format(value)
            message = gate["message"]
            source += _TEST.format(options=options, name=name, message=message, assertion=assertion)
    return source


def count(python: str, **options: int) -> dict[str, Any]:
    """Prints the calls that the mock received, and returns Clastogen's report."""
    with TemporaryDirectory() as scratch, Provider(answer) as provider:
        shutil.copytree(SHOP, scratch, dirs_exist_ok=True)
        Path(scratch, "test_shop.py").write_text(gates_as_tests(options), "utf-8")
        command = [python, "-m", "pytest", "--clastogen", "--clastogen-json=report.json"]
        env = {"OPENAI_BASE_URL": provider.openai_url, "SHOP_MODEL": "mock"}
        done = subprocess.run(command, cwd=scratch, env=env, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
        report = json.loads(Path(scratch, "report.json").read_bytes())
    rules = report["constraint_coverage"]
    print(
        f"{options or 'Its defaults'}: {len(provider.requests)} calls for "
        f"{report['total_mutants']} mutants. It finds {rules['total']} rules, tries "
        f"{rules['total'] - len(rules['untested'])}, and shows {rules['killed']} to be guarded."
    )
    return report


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Usage: python -m benchmarks.real_model.rival PYTHON")
    python = str(Path(sys.argv[1]).absolute())
    count(python, max_mutants=count(python)["constraint_coverage"]["total"])
