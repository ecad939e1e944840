"""The `catalog` section of orchestrator.yaml."""

from typing import Self

from pydantic import model_validator

from orchestrator.documents.fields import Model, Text, Texts
from orchestrator.documents.scalars import Invalid


class CatalogSettings(Model):
    names: Texts = ()
    path: Text | None = None
    command: Text | tuple[Text, ...] | None = None  # for the shell, or a program and arguments
    table: Text | None = None
    names_from: Text = "name"
    copy_per_scenario: bool = False

    @property
    def has_rows(self) -> bool:
        return bool(self.path or self.command)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.path and self.command:
            raise Invalid("give either `path` or `command`, not both")
        if "names_from" in self.model_fields_set and not self.has_rows:
            raise Invalid("needs `path` or `command`", key="names_from")
        if self.table and not self.path:
            raise Invalid("needs `path`", key="table")
        if self.copy_per_scenario and not self.path:
            fix = "To copy a database on a server, use bot.setup.scenario."
            raise Invalid("needs `path`", fix, "copy_per_scenario")
        return self
