"""The manifest that pre-commit reads."""

import yaml

from tests.support.project import CHECKOUT


def test_the_hooks_run_before_a_commit_and_at_no_other_stage():
    for hook in yaml.safe_load((CHECKOUT / ".pre-commit-hooks.yaml").read_bytes()):
        assert set(hook["stages"]) - {"manual"} == {"pre-commit", "pre-merge-commit"}
