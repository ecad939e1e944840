"""Plays the workflow's jobs under GitHub's documented rules for caches and artifacts.

- A cache belongs to its run's ref, and a pull request's ref is its own. A run restores from its own
  ref, or else from the default branch: by the exact key, or else the newest with the prefix.
- A cache is never replaced, and answers only for the same paths.
- Any run may upload an artifact under any name, and any run may list and download them all.
- A run has one artifact of each name, which its next attempt may overwrite.
- A fork and Dependabot get no secrets.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from tests.support.project import CHECKOUT

WORKFLOW = yaml.safe_load((CHECKOUT / "docs/ci/orchestrator.yml").read_bytes())
OURS, DEFAULT_REF = "shop/bot", "refs/heads/main"
# These need no history, and have tests of their own.
NOT_PLAYED = (
    "Install",
    "Check the budget",
    "Annotate the reds",
    "Write the summary",
    "Comment, in place",
)
GH = """#!/bin/sh
for path; do :; done
case "$path" in
  *artifacts\\?name=orchestrator-history*) cat "$API/artifacts.json" ;;
  */zip) cat "$API/$(basename "$(dirname "$path")").zip" ;;
  */runs/*) cat "$API/run-$(basename "$path").json" ;;
  *) exit 1 ;;
esac
"""


class GitHub:
    def __init__(self, repository, root):
        self.repository, self.root = repository, root
        self.caches, self.artifacts, self.runs, self.uploads = [], [], {}, 0
        self.is_down = False
        (root / "gh").write_text(GH)
        (root / "gh").chmod(0o755)

    def pull_request(self, branch, source=OURS, author="ann", run_id=None):
        """Plays the job on a new merge commit. With `run_id`, it is a re-run."""
        context = {
            "github.ref": f"refs/pull/{branch}/merge",
            "github.head_ref": branch,
            "github.base_ref": "main",
            "github.event.pull_request.head.repo.full_name": source,
            "github.event.pull_request.user.login": author,
        }
        run_id = run_id or self.new_run("pull_request", source, author)
        return self._play("pull-request", run_id, context)

    def scheduled(self, weekly=False):
        cron = WORKFLOW[True]["schedule"][0 if weekly else 1]["cron"]  # YAML 1.1 reads `on` so
        context = {"github.ref": DEFAULT_REF, "github.event.schedule": cron}
        return self._play("cover", self.new_run("schedule"), context)

    def new_run(self, event, source=OURS, author="ann"):
        run = {"event": event, "actor": {"login": author}, "source": source, "run_attempt": 0}
        self.runs[len(self.runs) + 1] = run
        return len(self.runs)

    def upload(self, run_id, folder, overwrite=False):
        others = [each for each in self.artifacts if each["workflow_run"]["id"] != run_id]
        assert overwrite or others == self.artifacts, "409: the run has an artifact of that name"
        self.uploads += 1
        shutil.make_archive(self.root / str(self.uploads), "zip", folder)
        head = 1 if self.runs[run_id]["source"] == OURS else 2
        run = {"id": run_id, "repository_id": 1, "head_repository_id": head}
        self.artifacts = [{"id": self.uploads, "expired": False, "workflow_run": run}, *others]

    def expire_artifacts(self):
        for artifact in self.artifacts:
            artifact["expired"] = True
            (self.root / f"{artifact['id']}.zip").unlink(missing_ok=True)

    def _publish(self):
        pages = [json.dumps({"artifacts": [each]}) for each in self.artifacts]
        (self.root / "artifacts.json").write_text("".join(pages) or '{"artifacts": []}')
        for run_id, run in self.runs.items():
            (self.root / f"run-{run_id}.json").write_text(json.dumps(run))
        if self.is_down:
            (self.root / "artifacts.json").unlink()

    def _play(self, name, run_id, context):
        run = self.runs[run_id]
        run["run_attempt"] += 1
        self._publish()
        has_secrets = run["source"] == OURS and run["actor"]["login"] != "dependabot[bot]"
        context |= {
            "github.repository": OURS,
            "github.run_id": run_id,
            "github.run_attempt": run["run_attempt"],
            "secrets.OPENAI_API_KEY": "sk-test" if has_secrets else "",
        }
        job = Job(self, context)
        job.play(WORKFLOW["jobs"][name])
        return job


class Job:
    """One job on a new machine. `code` is that of its first step to fail."""

    def __init__(self, github, context):
        self.github, self.context = github, context
        self.run_id, self.ref = context["github.run_id"], context["github.ref"]
        self.home = Path(tempfile.mkdtemp(dir=github.root))
        self.checkout = self.home / "checkout"
        self.code, self.log = 0, ""

    def play(self, job):
        (self.home / "temp").mkdir()
        self.env = {
            **os.environ,
            "PATH": f"{self.github.root}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "API": str(self.github.root),
            "HOME": str(self.home),
            "RUNNER_TEMP": str(self.home / "temp"),
            "GITHUB_REPOSITORY": OURS,
            "GITHUB_RUN_ATTEMPT": str(self.context["github.run_attempt"]),
            "GITHUB_HEAD_REF": self.context.get("github.head_ref", ""),
            "GITHUB_REF_NAME": self.ref.split("/", 2)[2],
            **self._filled(WORKFLOW["env"] | job["env"]),
        }
        self.context |= {f"env.{name}": self.env[name] for name in job["env"]}
        for step in job["steps"]:
            outcome = "skipped"
            is_played = step.get("name") not in NOT_PLAYED
            if is_played and (self._value(step["if"]) if "if" in step else not self.code):
                code = self._shell(step) if "run" in step else self._action(step)
                self.code, outcome = self.code or code or 0, "failure" if code else "success"
            self.context[f"steps.{step.get('id')}.outcome"] = outcome

    def _value(self, expression):
        words = {"always()": True, "true": True, **self.context}
        python = re.sub(
            r"'[^']*'|[a-z][\w.]*(\(\))?",
            lambda m: m[0] if m[0][0] == "'" else repr(words.get(m[0], "")),
            expression,
        )
        return eval(python.replace("&&", "and").replace("||", "or").strip())

    def _filled(self, values):
        def text(found):
            value = self._value(found[1])
            return json.dumps(value) if isinstance(value, bool) else str(value)

        return {name: re.sub(r"\$\{\{(.*?)}}", text, str(each)) for name, each in values.items()}

    def _shell(self, step):
        command = ["bash", "-eo", "pipefail", "-c", step["run"]]
        env = self.env | self._filled(step.get("env", {}))
        done = subprocess.run(command, cwd=self.checkout, env=env, capture_output=True, text=True)
        self.log += done.stdout + done.stderr
        return done.returncode

    def _action(self, step):
        action, given = step["uses"].partition("@")[0], self._filled(step["with"])
        paths = [path.removeprefix("~/") for path in given.get("path", "").split()]
        if action == "actions/checkout":
            self._check_out()
        elif action == "actions/cache/restore":
            self._restore(paths, given["key"], given["restore-keys"])
        elif action == "actions/cache/save":
            saved = Path(tempfile.mkdtemp(dir=self.github.root))
            for path in paths:
                shutil.copytree(self.home / path, saved / path)
            self.github.caches.append((self.ref, paths, given["key"], saved))
        elif action == "actions/upload-artifact":
            assert given["name"] == "orchestrator-history"
            self.github.upload(self.run_id, self.home / paths[0], given.get("overwrite") == "True")
        else:
            assert action == "actions/setup-python"

    def _check_out(self):
        git = self.github.repository.git
        git("clone", "--branch", "main", ".", str(self.checkout))
        if branch := self.context.get("github.head_ref"):
            git("-C", str(self.checkout), "switch", "--detach")
            git("-C", str(self.checkout), "merge", "--no-ff", "--no-edit", f"origin/{branch}")

    def _restore(self, paths, key, prefix):
        for ref in (self.ref, DEFAULT_REF):
            found = [(k, saved) for r, p, k, saved in self.github.caches if (r, p) == (ref, paths)]
            exact = [saved for k, saved in found if k == key]
            if matches := exact[:1] or [saved for k, saved in found if k.startswith(prefix)]:
                shutil.copytree(matches[-1], self.home, dirs_exist_ok=True)
                return
