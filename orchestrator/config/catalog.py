"""The `catalog` section of orchestrator.yaml."""

from orchestrator.documents.fields import Model, Texts


class CatalogSettings(Model):
    names: Texts = ()
