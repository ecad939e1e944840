"""What a flow is made of."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).parent
SCHEMAS = {
    tool["function"]["name"]: tool
    for tool in json.loads((HERE / "tools.json").read_text(encoding="utf-8"))
}


def read_prompt(name):
    return (HERE / "prompts" / f"{name}.md").read_text(encoding="utf-8")


@dataclass(frozen=True)
class Flow:
    name: str
    tools: tuple[Callable[..., dict], ...]
    # The widget to show under the reply, by the tool's name and the status that it returned.
    widgets: Mapping[tuple[str, str], str] = field(default_factory=dict)
    # Its tools are handed the signed-in account, which the model never sees or chooses.
    needs_account: bool = False

    @property
    def prompt(self):
        return read_prompt(self.name.replace("-", "_"))

    @property
    def schemas(self):
        return [SCHEMAS[tool.__name__] for tool in self.tools]

    def call(self, name, arguments, account):
        tools = {tool.__name__: tool for tool in self.tools}
        trusted = {"account": account} if self.needs_account else {}
        try:
            return tools[name](**{**arguments, **trusted})
        except Exception as error:  # The guard hands the chat over; the customer sees no crash.
            return {"status": "error", "error": f"{type(error).__name__}: {error}"}
