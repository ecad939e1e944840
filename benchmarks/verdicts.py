"""1,500 verdict cases through the command line, start to exit: `python -m benchmarks.verdicts`."""

import os
import shutil
import statistics
import tempfile
import time

from tests.support.project import Folder

CASES = 1500
RUNS = 5


def case(number: int) -> dict[str, object]:
    is_sourced = number % 2 == 0
    return {
        "name": f"price {number}",
        "call": "examples.shop.guard:decide",
        "input": {
            "draft": f"It is ${number}.",
            "tool_outputs": [{"price": f"${number if is_sourced else number + 1}"}],
        },
        "expect": {"returns": {"outcome": "answer" if is_sourced else "fallback"}},
    }


def measure(folder: Folder, label: str) -> None:
    state = {
        "ORCHESTRATOR_HOME": str(folder.root / ".orchestrator"),
        # An installed package has its bytecode, so a first run compiles it and is not counted.
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(folder.root / ".bytecode"),
    }
    folder.cli("run", "--kind", "verdict", env=state)
    seconds, processor = [], []
    for _ in range(RUNS):
        started, used = time.perf_counter(), sum(os.times()[2:4])
        run = folder.cli("run", "--kind", "verdict", env=state)
        seconds.append(time.perf_counter() - started)
        processor.append(sum(os.times()[2:4]) - used)
        assert f"Passed: {CASES:,} of {CASES:,} gates" in run.text, run.text
    wall, cpu = statistics.median(seconds), statistics.median(processor)
    print(f"{CASES:,} cases {label}: {wall:.2f} s, {cpu:.2f} s of CPU (medians of {RUNS} runs)")


def main() -> None:
    """A plan also prices the conversations that it leaves out, so it is run with and without."""
    for label in ("alone", "beside the example's conversations"):
        with tempfile.TemporaryDirectory() as root:
            folder = Folder(root).copy_example()
            if label == "alone":
                shutil.rmtree(folder.root / "scenarios")
            folder.write("scenarios/guard.yaml", [case(number) for number in range(CASES)])
            measure(folder, label)


if __name__ == "__main__":
    main()
