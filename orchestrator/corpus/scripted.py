"""A scripted scenario as it is written in a file."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from orchestrator.checks.expect import Expect, Filled, Given, ScenarioPart
from orchestrator.corpus.entry import Entry
from orchestrator.corpus.scenario import PageAction, Script, Setting, Step
from orchestrator.documents.fields import Data, Many, Text, keys_of
from orchestrator.documents.scalars import Invalid
from orchestrator.documents.tree import describe

# Jun's limits on what a page may offer.
_DESCRIPTION_LENGTH = 200
_MOST_INPUTS = 12
_MOST_CONTEXT = 8
_FLAT_TYPES = ("string", "number", "integer", "boolean")

# A block of text takes in every line that is indented as far.
_SWALLOWED = re.compile(rf"\s(expect|always):[\s{{]*({'|'.join(keys_of(Expect))}):")


def _message(text: str) -> str:
    if found := _SWALLOWED.search(text):
        fix = f"`{found[1]}` is indented too far: line it up with the key that holds the text."
        raise Invalid(f"has `{found[1]}:` inside its text", fix)
    return text


def _intent(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9_-]{1,40}", text):
        raise Invalid(f"must be up to 40 of a-z, 0-9, _ and -, got {describe(text)}")
    return text


def _page(text: str) -> str:
    if not text.startswith("/"):
        raise Invalid(f"must start with /, got {describe(text)}", "Write a path, like /pricing.")
    return text


def _no_checks(context: Any) -> Any:
    """A context takes any key, so it would swallow checks that slid under it."""
    for key, value in context.items() if isinstance(context, dict) else ():
        has_checks = isinstance(value, dict) and not value.keys().isdisjoint(keys_of(Expect))
        if key == "expect" or (key == "always" and has_checks):
            fix = f"`{key}` is indented too far: line it up with `context`."
            raise Invalid("is inside `context`, where it checks nothing", fix, key)
    return context


Message = Annotated[Filled, AfterValidator(_message)]
Context = Annotated[dict[str, Data], BeforeValidator(_no_checks)]


class WrittenStep(ScenarioPart):
    say: Message
    expect: Expect | None = None

    @model_validator(mode="before")
    @classmethod
    def _words_alone(cls, given: Any) -> Any:
        if isinstance(given, dict) and len(given) == 1:
            [(key, value)] = given.items()
            if key == "expect":
                fix = "Remove its `- ` and line it up with `messages`, or with a `say` above it."
                raise Invalid("has `expect` but no `say`", fix)
            if key != "say" and isinstance(value, str):
                fix = "Put a message that holds `: ` in quotes, or write `say: ...`."
                raise Invalid(f"is read as a map with the key `{key}`", fix)
        return {"say": given} if isinstance(given, str | list) else given


class Earlier(ScenarioPart):
    role: Literal["user", "agent", "assistant"]
    message: Filled
    topic: Text | None = None


class WrittenAction(ScenarioPart):
    name: Given
    description: Filled
    input_schema: dict[str, Data] | None = Field(default=None, alias="inputSchema")
    risk: Literal["auto", "confirm", "human"] = "confirm"
    context: Context | None = None
    key: Text | None = None
    mock: Data = "done"
    annotations: Data = None

    def build(self) -> PageAction:
        offer = {
            "name": self.name,
            "description": self.description[:_DESCRIPTION_LENGTH],
            "inputSchema": self.input_schema and _flat(self.input_schema),
            "risk": self.risk,
            "context": self.context and dict(list(self.context.items())[:_MOST_CONTEXT]),
            "key": self.key,
        }
        mock = self.mock if isinstance(self.mock, str) else "done"
        return PageAction(self.name, {k: v for k, v in offer.items() if v is not None}, mock)


def _flat(schema: dict[str, Any]) -> dict[str, Any]:
    given = schema.get("properties")
    if not isinstance(given, dict):
        return schema
    flat = [
        (k, v) for k, v in given.items() if isinstance(v, dict) and v.get("type") in _FLAT_TYPES
    ]
    properties = dict(flat[:_MOST_INPUTS])
    kept = {**schema, "properties": properties}
    if isinstance(schema.get("required"), list):
        kept["required"] = [name for name in schema["required"] if str(name) in properties]
    return kept


class DialogueEntry(Entry):
    """What scripted and simulated conversations share."""

    expect: Expect | None = None
    always: Expect | None = None
    rubric: Many[Given] = ()
    check_catalog: bool | None = None
    context: Context = Field(default_factory=dict)
    intent: Annotated[Given, AfterValidator(_intent)] | None = None
    page: Annotated[Text, AfterValidator(_page)] | None = None
    actions: Many[WrittenAction] = ()
    history: Many[Earlier] = ()

    def surroundings(self) -> tuple[Setting, Expect | None, Expect | None]:
        """The setting, the checks on every reply and those on the last."""
        history = tuple(
            {"role": "user" if said.role == "user" else "assistant", "content": said.message}
            for said in self.history
        )
        actions = tuple(action.build() for action in self.actions)
        setting = Setting(self.context, self.intent, self.page, actions, history)
        return setting, _if_any(self.always), _if_any(self.expect)

    def warnings(self) -> list[str]:
        return [
            f'the mock of {action.name} is not text, so it is "done"; quote it'
            for action in self.actions
            if not isinstance(action.mock, str)
        ]


class ScriptedEntry(DialogueEntry):
    message: Message | None = None
    messages: Many[WrittenStep] = ()

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.message is None and not self.messages:
            stray = self.model_fields_set <= {"expect", "always"}
            fix = (
                "If these checks belong to the scenario above, remove the `- `." if stray else None
            )
            raise Invalid("a scenario needs `message` or `messages`", fix)
        return self

    def body(self) -> Script:
        if self.message is not None:
            steps: tuple[Step, ...] = (Step(self.message),)
        else:
            steps = tuple(Step(step.say, _if_any(step.expect)) for step in self.messages)
        return Script(steps, *self.surroundings(), self.rubric, self.check_catalog)

    def warnings(self) -> list[str]:
        if self.message is not None and self.messages:
            return ["`message` is sent and `messages` is ignored; keep one", *super().warnings()]
        return super().warnings()


def _if_any(expect: Expect | None) -> Expect | None:
    return None if expect is None or expect.is_empty else expect
