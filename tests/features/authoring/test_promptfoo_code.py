import shutil

import pytest

from tests.support.paid import statuses

PYTHON = [
    ("python", "'{{word}}' in output", {}, "passed"),
    ("python", "'no' in output", {}, "failed"),
    ("not-python", "'hi' in output", {}, "failed"),
    ("python", "len(output) / 10", {"threshold": 0.5}, "failed"),
    ("python", "output.count('z')", {}, "failed"),
    ("python", "ok = 'z' in output\nreturn {'pass': ok, 'score': 1}", {}, "failed"),
    ("python", "str('z' in output)", {}, "failed"),
    ("python", "ok = 'z' in output\nprint(ok)", {}, "errored"),
    ("python", "file://asserts/own.py", {}, "passed"),
    ("python", "file://asserts/own.py:other", {}, "failed"),
]
JAVASCRIPT = [
    ("javascript", "output === context.vars.word;", {}, "passed"),
    ("javascript", "const n = output.length; n == 2", {}, "passed"),
    ("javascript", "output.includes('z')", {}, "failed"),
    ("not-javascript", "output.includes('hi')", {}, "failed"),
    ("javascript", "output.length / 10", {"threshold": 0.5}, "failed"),
    ("javascript", "({pass: output == 'z', score: 1})", {}, "failed"),
    ("not-javascript", "const a = output;\nconsole.log(a)", {}, "failed"),
    ("javascript", "new Promise(() => output)", {}, "failed"),
    ("javascript", "file://asserts/own.js", {}, "passed"),
    ("javascript", "file://asserts/own.js:other", {}, "failed"),
]


def imported(paid, assertions):
    tests = [
        {
            "description": f"s{n}",
            "vars": {"word": "hi"},
            "assert": [{"type": t, "value": v, **more}],
        }
        for n, (t, v, more, _) in enumerate(assertions)
    ]
    paid.write("promptfooconfig.yaml", {"prompts": ["{{word}}"], "tests": tests})
    return paid.cli("import", "promptfooconfig.yaml", "--json").json["files"][0]["promptfoo"]


@pytest.mark.parametrize("assertions", [PYTHON, JAVASCRIPT], ids=["python", "javascript"])
def test_code_assertions_become_checks_that_can_fail(paid, assertions):
    if assertions is JAVASCRIPT and not shutil.which("node"):
        pytest.skip("node is not installed")
    paid.provider.answer = lambda request: "hi"
    paid.write(
        "asserts/own.py",
        "def get_assert(output, context): return output == context['vars']['word']\n"
        "async def other(output, context): return {'pass_': False}\n",
    )
    paid.write(
        "asserts/own.js",
        "module.exports = (output, { vars }) => output === vars.word;\n"
        "module.exports.other = async () => ({ pass: false });\n",
    )
    assert imported(paid, assertions)["gates"] == len(assertions)
    expected = {f"s{n}": each[-1] for n, each in enumerate(assertions)}
    assert statuses(paid.run(all=True, yes=True)) == expected


def test_code_that_could_not_fail_or_run_is_no_gate(paid):
    assertions = [
        ("javascript", "true", {}, None),
        ("python", "len(output)", {"threshold": 0}, None),
        ("python", "context['prompt'] in output", {}, None),
        ("python", "output ===", {}, None),
        ("python", "file://gone.py", {}, None),
    ]
    summary = imported(paid, assertions)
    assert (summary["gates"], summary["to_review"]) == (0, 5)
    assert not (paid.root / "promptfoo_checks").exists()
