"""The `recordings` section of orchestrator.yaml."""

from pydantic import Field, field_validator

from orchestrator.documents.fields import Model, Texts


class RecordingSettings(Model):
    enabled: bool = True
    max_age_days: float = Field(default=7, gt=0)
    max_megabytes: float = Field(default=200, gt=0)
    mask: Texts = ()  # regular expressions for text that differs on every run

    @field_validator("mask")
    @classmethod
    def _are_patterns(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for pattern in patterns:
            import regex

            try:
                compiled = regex.compile(pattern)
            except Exception as error:  # the library raises more than its own error
                raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
            if compiled.match(""):
                raise ValueError(f"{pattern!r} matches empty text; make it name what varies")
        return patterns
