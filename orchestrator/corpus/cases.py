"""Verdict and contract cases as they are written in a file."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from orchestrator.checks.expect import Given, ScenarioPart
from orchestrator.corpus.entry import Entry
from orchestrator.corpus.scenario import ContractCase, Fetch, FunctionCall, VerdictCase
from orchestrator.documents.fields import Data, Target, Text
from orchestrator.documents.scalars import Invalid, to_text

Spelt = Annotated[Data, BeforeValidator(to_text)]  # null must be spelt out


def _call(target: str, given: Any, is_given: bool) -> FunctionCall:
    """A map is keyword arguments, a list positional ones, and any other value the only one."""
    if isinstance(given, dict):
        return FunctionCall(target, kwargs=given)
    if isinstance(given, list):
        return FunctionCall(target, tuple(given))
    return FunctionCall(target, (given,) if is_given else ())


class Returns(ScenarioPart):
    returns: Spelt


class VerdictEntry(Entry):
    call: Target
    input: Spelt = None
    expect: Returns | None = None

    def body(self) -> VerdictCase:
        call = _call(self.call, self.input, "input" in self.model_fields_set)
        return VerdictCase(call, self.expect and self.expect.returns, self.expect is not None)


class Contract(ScenarioPart):
    url: Given | None = None
    method: Literal["GET", "POST"] = "GET"
    headers: dict[Text, Text] = Field(default_factory=dict)
    body: Spelt = None
    call: Target | None = None
    input: Spelt = None
    # BaseModel has a method called schema.
    shape: Spelt = Field(alias="schema")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.url is None) == (self.call is None):
            raise Invalid("needs either `url` or `call`")
        source, foreign = (
            ("url", {"input"}) if self.url else ("call", {"method", "headers", "body"})
        )
        for key in sorted(foreign & self.model_fields_set):
            raise Invalid(f"is not used with `{source}`", "Remove it.", key)
        if self.body is not None and self.method == "GET":
            raise Invalid("is not sent with GET", "Add `method: POST`.", "body")
        if not (self.shape and isinstance(self.shape, str | dict)):
            raise Invalid("must be a JSON Schema, or the path of one", key="schema")
        return self


class ContractEntry(Entry):
    contract: Contract

    @model_validator(mode="after")
    def _only_watches(self) -> Self:
        self.refuse_gating("someone else's system cannot block a change")
        return self

    def body(self) -> ContractCase:
        given = self.contract
        if given.call:
            call = _call(given.call, given.input, "input" in given.model_fields_set)
            return ContractCase(call, given.shape)
        fetch = Fetch(given.url or "", given.method, given.headers, given.body)
        return ContractCase(fetch, given.shape)
