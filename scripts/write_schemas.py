"""Writes schemas/ again from the models. Run it after changing a key of the three files."""

from pathlib import Path

from orchestrator.authoring.schemas import schema_files
from orchestrator.serial import write_whole

for name, content in schema_files().items():
    write_whole(Path(__file__).resolve().parents[1] / "schemas" / name, content)
