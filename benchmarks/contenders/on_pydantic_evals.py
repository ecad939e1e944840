"""Runs CASES_JSON on pydantic-evals, PARALLEL at a time, and prints how many passed."""

import json
import sys
from pathlib import Path

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected
from sdk_bot import converse

cases = [
    Case(name=case["name"], inputs=case["messages"], expected_output=case["expect"]["contains"])
    for case in json.loads(Path(sys.argv[1]).read_bytes())
]
dataset = Dataset(name="orders", cases=cases, evaluators=[EqualsExpected()])
report = dataset.evaluate_sync(converse, max_concurrency=int(sys.argv[2]), progress=False)
print(f"Passed: {sum(case.assertions['EqualsExpected'].value for case in report.cases):,} of")
