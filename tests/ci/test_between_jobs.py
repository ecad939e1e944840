"""What one job of the workflow in docs/ passes on to the next."""

import shutil
import sys

import pytest

from tests.ci.github import GitHub
from tests.support.paid import numbered

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not (shutil.which("jq") and shutil.which("unzip")),
    reason="needs a Linux runner's tools",
)


@pytest.fixture
def github(paid, tmp_path_factory):
    providers = {"openai": {"base_url": paid.provider.openai_url, "api_key_env": "OPENAI_API_KEY"}}
    paid.configure({"repeatable": True}, providers=providers, shared_paths=[])
    paid.flow("shop", *numbered(6))
    paid.write(".gitignore", "__pycache__/\n")
    paid.commit()
    return GitHub(paid, tmp_path_factory.mktemp("github"))


def branch(paid, name, file, line):
    paid.git("switch", "--create", name)
    paid.write(file, f"{paid.read(file)}{line}\n")
    paid.commit()
    paid.git("switch", "main")


def ends(job, code=0):
    assert job.code == code, job.log
    return job


def week_spent(job, paid):
    env = {"ORCHESTRATOR_HOME": str(job.home / ".orchestrator")}
    spent = paid.cli("budget", "status", "--json", env=env, cwd=job.checkout).json["week_spent_usd"]
    return pytest.approx(spent)


def test_a_merged_change_is_paid_for_once(paid, github):
    ends(github.scheduled(weekly=True))
    branch(paid, "kind", "system.md", "Be kind.")
    ends(github.pull_request("kind"))
    assert len(paid.provider.requests) == 12
    paid.git("merge", "--squash", "kind")
    paid.commit()
    branch(paid, "remark", "bot.py", "# A remark.")
    ends(github.pull_request("remark", source="stranger/bot"))
    ends(github.scheduled())
    github.expire_artifacts()
    last = ends(github.pull_request("remark"))
    assert len(paid.provider.requests) == 12
    assert week_spent(last, paid) == float(paid.provider.bill)


def test_an_unmerged_red_and_its_re_run_count_against_the_week_and_fail_nobody_else(paid, github):
    paid.provider.answer = lambda r: "No." if "rude" in str(r.body) else r.said
    ends(github.scheduled(weekly=True))
    branch(paid, "rude", "system.md", "Be rude.")
    branch(paid, "kind", "system.md", "Be kind.")
    red = ends(github.pull_request("rude"), 1)
    github.expire_artifacts()  # as "Re-run all jobs" may remove the first attempt's
    bill = paid.provider.bill
    ends(github.pull_request("rude", run_id=red.run_id), 1)
    assert paid.provider.bill == bill
    ends(github.pull_request("kind"))
    bill = paid.provider.bill
    assert week_spent(ends(github.scheduled()), paid) == float(bill) == float(paid.provider.bill)


def test_only_a_trusted_runs_artifact_is_opened(paid, github):
    branch(paid, "kind", "system.md", "Be kind.")
    made = ends(github.pull_request("kind"))
    github.artifacts.clear()
    for run in (
        ("pull_request", "stranger/bot"),
        ("pull_request", "shop/bot", "dependabot[bot]"),
        ("pull_request_target",),
        ("workflow_run",),
    ):
        github.upload(github.new_run(*run), made.home / ".orchestrator/added")
    fork = ends(github.pull_request("kind", source="stranger/bot"), 4)
    assert week_spent(fork, paid) == 0 and len(github.artifacts) == 4
    github.upload(github.new_run("pull_request"), made.home / ".orchestrator/added")
    ends(github.pull_request("kind", source="stranger/bot"))


def test_nothing_is_spent_or_saved_when_the_artifacts_cannot_be_listed(paid, github):
    github.is_down = True
    assert github.scheduled(weekly=True).code
    assert not (paid.provider.requests or github.caches or github.artifacts)


def test_after_a_merged_sample_only_the_other_gates_are_paid_for(paid, github):
    paid.budget({"change": 0.0005})
    paid.commit()
    ends(github.scheduled(weekly=True))
    branch(paid, "kind", "system.md", "Be kind.")
    ends(github.pull_request("kind"))
    assert 6 < len(paid.provider.requests) < 12
    paid.git("merge", "--squash", "kind")
    paid.commit()
    branch(paid, "remark", "bot.py", "# A remark.")
    ends(github.pull_request("remark", source="stranger/bot"))
    ends(github.scheduled())
    assert len(paid.provider.requests) == 12
