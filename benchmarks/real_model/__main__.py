"""Measures coverage and `--affected` on any OpenAI-compatible model, which is paid for.

The same command goes on from where it stopped. It exits 1 if an aim is missed, and 4 if a step
could not be finished. benchmarks/real-model.md has the method.
"""

import argparse
import os
import sys
import time
from dataclasses import asdict
from pathlib import Path

from benchmarks.real_model.scoring import Figures, report, targets
from benchmarks.real_model.shop_project import Model, Shop, Stopped
from benchmarks.real_model.steps import Measurement
from benchmarks.week.project import show
from orchestrator.core.files import write_whole

_A_DAY = 24 * 60


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.real_model", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="a new folder, for the bot's repository and the figures")
    add("--url", required=True, help="such as http://127.0.0.1:8080/v1")
    add("--model", required=True)
    add("--key-variable", metavar="NAME", help="the environment variable that holds the key")
    add("--prices", type=float, nargs=2, required=True, metavar=("IN", "OUT"), help="$ a million")
    add("--minutes", type=float, default=_A_DAY, help="start no step later; 0 only reports")
    add("--draft-minutes", type=float, default=_A_DAY, help="cut `coverage --draft` short")
    given = parser.parse_args()
    if not all(price > 0 for price in given.prices):
        parser.error("--prices must be above 0, since gates are chosen by what they cost")
    return given


def figures_in(path: Path, model: Model) -> Figures:
    """Those that were saved, or else new ones."""
    if not path.exists():
        if path.parent.exists() and any(path.parent.iterdir()):
            sys.exit(f"{path.parent} is not empty. Give a new folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, Figures(settings=asdict(model)).model_dump_json())
    figures = Figures.model_validate_json(path.read_bytes())
    if figures.settings != asdict(model):
        sys.exit(f"{path} was measured with {figures.settings}. Give those, or a new folder.")
    return figures


def measure(measurement: Measurement, figures: Figures, path: Path) -> None:
    began = time.monotonic()
    for name, step in measurement.steps():
        if measurement.seconds_left <= 0:
            print("The time is up. The same command goes on from here.", file=sys.stderr)
            return
        minutes, seconds = divmod(int(time.monotonic() - began), 60)
        print(f"{minutes:>3}:{seconds:02} {name}", file=sys.stderr)
        try:
            step()
        finally:
            write_whole(path, figures.model_dump_json())


def main() -> int:
    given = arguments()
    os.environ.pop("ORCHESTRATOR_HOME", None)  # the runs must be in the folder that is copied
    folder = given.folder.resolve()
    model = Model(given.url, given.model, given.key_variable, *given.prices)
    path = folder / "figures.json"
    figures = figures_in(path, model)
    seconds = 60 * given.minutes, 60 * given.draft_minutes
    code = 0
    try:
        measure(Measurement(Shop(folder, model), figures, *seconds), figures, path)
    except (Stopped, ValueError, KeyboardInterrupt) as error:
        print(f"Stopped: {str(error) or 'interrupted'}", file=sys.stderr)
        code = 4
    print(*report(figures), sep="\n")
    missed = show(targets(figures))
    return code or missed


if __name__ == "__main__":
    sys.exit(main())
