"""A LangGraph graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from .framework import (
    REFUSAL,
    AgentRun,
    FrameworkAdapter,
    is_declined,
    is_instance,
    parsed,
    proposal,
)
from .function import MESSAGE_NAMES
from .protocol import WorkerSession

# For a graph whose state has no `messages`.
INPUT_KEYS = (*MESSAGE_NAMES, "question", "user_input")
OUTPUT_KEYS = ("answer", "final_answer", "response", "reply", "output", "generation", "result")
STRUCTURED = "structured_response"


class LangGraphAdapter(FrameworkAdapter):
    """Runs a copy of the graph on a checkpointer in memory, so that no test thread is stored."""

    @staticmethod
    def recognises(target: Any) -> bool:
        return is_instance(target, "langgraph.pregel", "Pregel") or is_instance(
            target, "langgraph.graph", "StateGraph"
        )

    def start(self, session: WorkerSession) -> None:
        from langgraph.checkpoint.memory import MemorySaver
        from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
        from langgraph.store.memory import InMemoryStore

        graph = self.agent.compile() if hasattr(self.agent, "compile") else self.agent
        serde = getattr(graph.checkpointer, "serde", None)
        saver = MemorySaver(serde=serde or JsonPlusSerializer(pickle_fallback=True))
        # LangGraph's server gives a graph both, so one that is written for it has neither.
        self._graph = graph.copy({"checkpointer": saver, "store": graph.store or InMemoryStore()})
        self._is_async = _needs_async(graph)
        self.declared = {name for p in _parts(graph) for name in getattr(p, "tools_by_name", ())}
        builder = getattr(graph, "builder", None)
        keys = builder.schemas[builder.input_schema] if builder else {}
        self._key = next((key for key in ("messages", *INPUT_KEYS) if key in keys), "")
        if not self._key:
            raise TypeError(
                f"the graph's input has no `messages` (it has: {', '.join(keys) or 'no keys'}). "
                "Set bot.python to a function that passes it the message and returns its answer"
            )
        made = self.context(session)
        config = dict(made) if isinstance(made, Mapping) and "configurable" in made else {}
        values = dict(made) if isinstance(made, Mapping) and not config else {}
        configurable = {"thread_id": session.id, **config.get("configurable", values)}
        self._config = {**config, "configurable": configurable}
        self._context = _runtime_context(graph, made)
        self._first = {key: value for key, value in values.items() if key in keys}
        self._history = list(session.history)
        self._log = MessageLog(self.accounted)
        self._state: Any = None

    def send(self, message: str) -> AgentRun:
        from langchain_core.messages import convert_to_messages

        given, self._first = self._first, {}
        if self._key != "messages":
            return self._run({**given, self._key: message})
        channel = self._graph.channels["messages"]
        new: list[Any] = [*self._history, {"role": "user", "content": message}]
        self._history = []
        if "dict" not in str(channel.ValueType).lower():
            new = convert_to_messages(new)
        if self._state and not hasattr(channel, "operator"):  # no reducer appends for us
            new = [*self._state.values.get("messages", ()), *new]
        return self._run({**given, "messages": new})

    def answer_question(self, message: str) -> AgentRun:
        return self._reply_to_interrupt(message)

    def resume(self, result: str) -> AgentRun:
        if self._state.interrupts:
            value = self._state.interrupts[0].value
            return self._reply_to_interrupt(_decision(value, result) or parsed(result))
        if is_declined(result):
            if not (waiting := self._log.waiting()):
                return AgentRun()  # the next message starts a new run, which drops the waiting node
            from langchain_core.messages import ToolMessage

            refusals = [ToolMessage(REFUSAL, tool_call_id=call["id"]) for call in waiting]
            task = self._state.tasks[0]
            config = self._config
            while hasattr(task.state, "tasks") and task.state.tasks:  # paused in a subgraph
                config, task = task.state.config, task.state.tasks[0]
            update = self._graph.aupdate_state if self._is_async else self._graph.update_state
            self.wait(update(config, {"messages": refusals}, as_node=task.name))
        return self._run(None)

    def _reply_to_interrupt(self, value: Any) -> AgentRun:
        from langgraph.types import Command

        return self._run(Command(resume={self._state.interrupts[0].id: value}))

    def _run(self, given: Any) -> AgentRun:
        log, written, node = self._log, {}, None
        log.begin_step()
        for path, mode, data in self._events(given):
            if mode == "values":
                log.read(
                    _field(data, "messages"), path[0].partition(":")[0] if path else node, path
                )
            elif not path:
                for name, updates in data.items():
                    for update in updates if isinstance(updates, list) else [updates]:
                        if isinstance(update, Mapping) and name != "__metadata__":
                            written.update({key: (name, each) for key, each in update.items()})
                            node = name if "messages" in update else node
        self._state = self._graph.get_state(self._config, subgraphs=True)
        nodes = self._graph.nodes
        passing = {f"transfer_{way}_{name}".lower() for name in nodes for way in ("to", "back_to")}
        step = AgentRun(log.text, log.topic, [c for c in log.answered if c["name"] not in passing])
        step.handoffs = [call["name"] for call in log.answered if call["name"] in passing]
        keys = (STRUCTURED,) if log.text else (STRUCTURED, *OUTPUT_KEYS)
        key = next((k for k in keys if written.get(k, (0, None))[1] is not None), None)
        if key:
            step.topic, step.output = log.topic or written[key][0], written[key][1]
        if self._state.tasks:
            self._note_pause(step)
            return step
        step.unanswered = log.abandon()
        if step.output == "" and step.tool_calls:  # it ended on a tool, as with `return_direct`
            step.output = step.tool_calls[-1]["output"]
        if not key and self._key != "messages":
            raise TypeError(
                f"the graph wrote none of {', '.join(OUTPUT_KEYS)}. "
                "Set bot.python to a function that passes it the message and returns its answer"
            )
        return step

    def _events(self, given: Any) -> Iterator[Any]:
        options = {
            "context": self._context,
            "stream_mode": ["updates", "values"],
            "subgraphs": True,
        }
        if not self._is_async:
            try:
                yield from self._graph.stream(given, self._config, **options)
                return
            except NotImplementedError as error:
                # Async middleware shows itself only when it is reached. Go on from that step.
                if not str(error).startswith("Synchronous"):
                    raise
                self._is_async, given = True, None
        yield from self.wait(self._graph.astream(given, self._config, **options))

    def _note_pause(self, step: AgentRun) -> None:
        tasks, waiting = self._state.tasks, self._log.waiting()
        node = next((task for task in tasks if task.interrupts), tasks[0]).name
        step.topic = step.topic or node
        value = self._state.interrupts[0].value if self._state.interrupts else None
        if requests := _requests(value):
            step.action = proposal(*requests[0])
            return
        step.asks = bool(self._state.interrupts)
        named = [_field(value, key) for key in ("action", "tool", "name")]
        name = next((each for each in named if isinstance(each, str) and each.isidentifier()), None)
        call = next((call for call in waiting if name in (None, call["name"])), None)
        if call:
            step.action = proposal(call["name"], call["args"])
        else:
            step.action = proposal(name or node, _field(value, "args") or value)
        texts = (value, _field(value, "question"), _field(value, "message"))
        question = next((text for text in texts if isinstance(text, str)), "")
        if isinstance(step.output, str) and question not in step.output:
            step.output = f"{step.output}\n\n{question}".strip()


class MessageLog:
    """Follows the messages of a graph and its subgraphs, to tell what each step has added."""

    def __init__(self, names: set[str]) -> None:
        self._names = names  # gains the name of each tool that is asked for
        self._seen: set[Any] = set()
        self._asked: dict[str, Any] = {}  # the tool calls that have no result yet, by id
        self.begin_step()

    def begin_step(self) -> None:
        self.text, self.topic = "", None
        self.answered: list[dict[str, Any]] = []
        self._inner: dict[Any, Any] = {}  # who wrote each message that only a subgraph has so far

    def read(self, messages: Any, node: Any, path: Any) -> None:
        from langchain_core.messages import convert_to_messages

        repeats: Counter[Any] = Counter()
        for message in convert_to_messages(map(_as_message, messages or ())):
            alike = (message.type, str(message.content), getattr(message, "tool_call_id", None))
            repeats[alike] += 1
            key = message.id or (alike, repeats[alike])
            if key not in self._seen:
                self._seen.add(key)
                self._note(message, node)
            elif not path and key in self._inner and message.type == "ai" and _text(message):
                self.text, self.topic = _text(message), self._inner.pop(key)
            if path and message.type == "ai" and self.text == _text(message):
                self._inner.setdefault(key, self.topic)

    def _note(self, message: Any, node: Any) -> None:
        if message.type == "human":
            self.text = ""  # what came before it is history
        elif message.type == "ai":
            self._asked.update({call["id"]: call for call in message.tool_calls})
            self._names.update(call["name"] for call in message.tool_calls)
            self.text, self.topic = _text(message) or self.text, message.name or node
        elif message.type == "tool" and (call := self._asked.pop(message.tool_call_id, None)):
            output = _text(message)
            if REFUSAL not in output and not output.startswith("Returning structured response"):
                self.answered.append(
                    {"name": call["name"], "input": call["args"], "output": output}
                )

    def waiting(self) -> list[Any]:
        return list(self._asked.values())

    def abandon(self) -> list[str]:
        """Gives up on the calls that have no result, and returns their names."""
        asked, self._asked = self._asked, {}
        return [call["name"] for call in asked.values()]


def _as_message(message: Any) -> Any:
    """A provider SDK's own message, as a dict. LangChain reads any other form itself."""
    if hasattr(message, "role") and not hasattr(message, "type"):
        return message.model_dump()
    return message


def _text(message: Any) -> str:
    if isinstance(message.content, str):
        return message.content
    blocks = (b if isinstance(b, dict) else {"type": "text", "text": b} for b in message.content)
    return "".join(block["text"] for block in blocks if block.get("type") == "text")


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def _runtime_context(graph: Any, made: Any) -> Any:
    """What nodes get as `runtime.context`. LangGraph itself makes its schema's class of a dict."""
    if not isinstance(made, Mapping):
        return made
    if graph.context_schema is None or "configurable" in made:
        return None
    kind = graph.context_schema
    fields = getattr(kind, "model_fields", None) or getattr(kind, "__dataclass_fields__", made)
    return {key: value for key, value in made.items() if key in fields}


def _requests(value: Any) -> list[tuple[str, Any]]:
    """The tool calls in an interrupt of LangChain's middleware, or in a `HumanInterrupt`."""
    if listed := _field(value, "action_requests"):
        return [(each["name"], each.get("args")) for each in listed]
    found = (_field(v, "action_request") for v in (value if isinstance(value, list) else [value]))
    return [(each["action"], each["args"]) for each in found if each]


def _decision(value: Any, result: str) -> Any:
    """The approval or refusal that one of those interrupts expects. For any other, nothing."""
    count, declined = len(_requests(value)), is_declined(result)
    if _field(value, "action_requests"):
        decision = {"type": "reject", "message": REFUSAL} if declined else {"type": "approve"}
        return {"decisions": [decision] * count}
    answer = {"type": "response", "args": REFUSAL} if declined else {"type": "accept", "args": None}
    return [answer] * count if isinstance(value, list) else count and answer


def _needs_async(graph: Any) -> bool:
    """Whether a node, an edge or a tool has only an async form. Others may have only a sync one."""
    return any(
        getattr(part, "func", True) is None
        or (hasattr(part, "afunc") and not hasattr(part, "func"))
        for part in _parts(graph)
    )


def _parts(graph: Any) -> Iterator[Any]:
    for node in graph.nodes.values():
        yield node.bound
        yield from getattr(node.bound, "steps", ())
        yield from getattr(node.bound, "tools_by_name", {}).values()
        inner = getattr(node.bound, "runnable", None)  # under `with_fallbacks`
        yield from getattr(inner, "tools_by_name", {}).values()
        for subgraph in node.subgraphs:
            yield from _parts(subgraph) if hasattr(subgraph, "nodes") else ()
    for branches in getattr(getattr(graph, "builder", None), "branches", {}).values():
        yield from (branch.path for branch in branches.values())
