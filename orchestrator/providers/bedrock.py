"""Amazon Bedrock: Converse, InvokeModel for Claude, AWS's binary streams and its signatures.

The bot signs its requests with the gateway's token. The gateway signs them again with the real
credentials, which it finds as botocore does.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from typing import Any, ClassVar
from urllib.parse import quote, urlsplit

from orchestrator.core.errors import Diagnostic
from orchestrator.core.lenient_json import Json, mapping, mappings, number, objects_in
from orchestrator.core.usage import Usage
from orchestrator.money.metering import ReportedUsage, UsageBound
from orchestrator.money.tokenizer import Count
from orchestrator.providers import models, requests
from orchestrator.providers.anthropic import Messages, MessagesReader
from orchestrator.providers.conversation import Layout
from orchestrator.providers.framing import AwsFrames
from orchestrator.providers.prompt import Prompt
from orchestrator.providers.protocol import (
    ApiFormat,
    BotSetup,
    Malformed,
    NoCredentials,
    OutgoingRequest,
    PreparedRequest,
    PromptFormat,
    Provider,
)
from orchestrator.providers.streams import EventReader
from orchestrator.providers.tool_use import ConverseTools
from orchestrator.providers.usage import extract_usage

_CALL = re.compile(r"/model/(.+)/([a-z-]+)/?")  # the model can be an ARN, with slashes in it
_BEARER_KEY = "AWS_BEARER_TOKEN_BEDROCK"
_KEY_PAIR = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_SESSION_TOKEN = "AWS_SESSION_TOKEN"
_ANSWER_TOKENS = 1024  # the least room that an added limit leaves beyond a thinking budget


class _BedrockFormat(ApiFormat):
    """What Bedrock's APIs share: their errors, and the headers that select a dearer rate."""

    framing = AwsFrames

    def error_body(self, status: int, code: str, message: str) -> bytes:
        return requests.dump({"__type": code, "message": message})

    def resembles(self, path: str) -> bool:
        return "/model/" in path

    def terms_in(self, headers: Mapping[str, str]) -> dict[str, str]:
        tier = headers.get("x-amzn-bedrock-service-tier")
        speed = headers.get("x-amzn-bedrock-performanceconfig-latency")
        return requests.terms_of({"service_tier": tier, "speed": speed})


class Converse(_BedrockFormat):
    """The Converse API, which serves every model in one shape."""

    name = "converse"
    route = "/model/.+/converse(-stream)?"
    tools = ConverseTools()
    layout = Layout(("messages",), ("system",), ("toolConfig",), form=(("outputConfig",),))

    def prepare(
        self, path: str, query: str, body: bytes, output_limit: int, base_url: str = ""
    ) -> PreparedRequest:
        model, action = _call_at(path)
        asked = requests.load(body)
        config = mapping(asked.get("inferenceConfig"))
        limit = requests.whole_number(config.get("maxTokens"), "maxTokens")
        added = None
        if not limit:
            thinking = mapping(mapping(asked.get("additionalModelRequestFields")).get("thinking"))
            least = number(thinking.get("budget_tokens")) + _ANSWER_TOKENS if thinking else 0
            limit = added = max(models.acceptable_limit(model, output_limit), least)
            body = requests.dump({**asked, "inferenceConfig": {**config, "maxTokens": added}})
        kept = {key: value for key, value in asked.items() if key != "requestMetadata"}
        return PreparedRequest(
            model=model,
            lazy_body=body,
            canonical={**requests.canonical(kept), "model": model},
            lazy_bound=_converse_bound(asked, limit),
            streamed=action.endswith("stream"),
            added_limit=added,
            temperature=requests.temperature_of(config),
        )

    def usage_in(self, reply: Any) -> ReportedUsage:
        return _reported(mapping(reply))

    def stream(self, request: PreparedRequest) -> "_ConverseReader":
        return _ConverseReader()

    def has_answer(self, reply: Json) -> bool:
        return bool(reply.get("stopReason"))

    def count_tokens(self, body: Json, model: str, count: Count) -> int | None:
        return None  # the format of the model's maker counts the text of its messages


class _ConverseReader(EventReader):
    """Keeps the stop reason and the counts, which come in the last two events."""

    framing = AwsFrames

    def __init__(self) -> None:
        super().__init__()
        self._reply: dict[str, Any] = {}

    @property
    def reported(self) -> ReportedUsage:
        return _reported(self._reply)

    def _take(self, event: Json) -> bool:
        self._reply |= {**mapping(event.get("messageStop")), **mapping(event.get("metadata"))}
        self._answered = "stopReason" in self._reply
        self._ended |= "metadata" in event
        return True


def _converse_terms(document: Json) -> dict[str, str]:
    tier = mapping(document.get("serviceTier")).get("type")
    speed = mapping(document.get("performanceConfig")).get("latency")
    return requests.terms_of({"service_tier": tier, "speed": speed})


def _converse_bound(asked: Json, limit: int) -> UsageBound:
    with_tools = {**asked, "tools": [{}]} if asked.get("toolConfig") else asked
    bound = requests.usage_bound_of(with_tools, limit, _converse_terms(asked))
    parts = list(objects_in(asked))
    media = [k for part in parts for k in part if mapping(part[k]).get("source") is not None]
    unseen = [f"a {kind}" for kind in media if kind in ("document", "video", "audio")]
    if "promptVariables" in asked:
        unseen.append("a stored prompt")
    lasts_an_hour = any(mapping(part.get("cachePoint")).get("ttl") == "1h" for part in parts)
    return replace(
        bound,
        input=bound.input + media.count("image") * requests.IMAGE_TOKENS,
        open_input=bound.open_input or next(iter(unseen), ""),
        kinds=bound.kinds | ({"1h"} if lasts_an_hour else set()),
    )


def _reported(reply: Json) -> ReportedUsage:
    """What a Converse reply was billed for. Its `inputTokens` leaves out the cached tokens."""
    counts = mapping(reply.get("usage"))
    found = extract_usage("aws", {"usage": counts})
    writes = mappings(counts.get("cacheDetails"))
    for_an_hour = sum(number(each.get("inputTokens")) for each in writes if each.get("ttl") == "1h")
    usage = Usage(
        input=found["input_tokens"],
        output=found["output_tokens"],
        cached=found["cache_read_tokens"],
        cache_write=found["cache_write_tokens"],
        details={"cache_write_1h_tokens": for_an_hour} if for_an_hour else {},
        terms=_converse_terms(reply),
    )
    # A guardrail can block the prompt before the model reads any of it.
    is_known = usage.input or (counts and reply.get("stopReason") == "guardrail_intervened")
    return ReportedUsage(
        usage if is_known else None, cut_off=reply.get("stopReason") == "max_tokens"
    )


class InvokeModel(_BedrockFormat, Messages):
    """InvokeModel for Claude: a Messages body, with the model and the streaming in the path."""

    route = "/model/.+/invoke(-with-response-stream)?"

    def prepare(
        self, path: str, query: str, body: bytes, output_limit: int, base_url: str = ""
    ) -> PreparedRequest:
        model, action = _call_at(path)
        asked = requests.load(body)
        if not ("anthropic_version" in asked and "messages" in asked):
            raise Malformed("InvokeModel is metered only for Claude's messages: use Converse")
        named = requests.dump({**asked, "model": model})
        prepared = Messages.prepare(self, path, query, named, output_limit)
        if prepared.added_limit:
            body = requests.dump({**asked, "max_tokens": prepared.added_limit})
        return replace(prepared, lazy_body=body, streamed=action.endswith("stream"))

    def usage_in(self, reply: Any) -> ReportedUsage:
        return _at_the_asked_price(super().usage_in(reply))

    def stream(self, request: PreparedRequest) -> "_InvokeReader":
        return _InvokeReader()

    def compose(self, prompt: Prompt) -> tuple[str, bytes]:
        body = dict(requests.load(super().compose(prompt)[1]))
        path = f"/model/{body.pop('model')}/invoke"
        return path, requests.dump({**body, "anthropic_version": "bedrock-2023-05-31"})


class _InvokeReader(MessagesReader):
    """Reads the events of a Messages stream, each of which a frame holds in base64."""

    framing = AwsFrames

    @property
    def reported(self) -> ReportedUsage:
        return _at_the_asked_price(super().reported)


def _at_the_asked_price(reported: ReportedUsage) -> ReportedUsage:
    """The reply names the bare model, but the id in the path decides the regional premium."""
    return replace(reported, model=None)


def _call_at(path: str) -> tuple[str, str]:
    """The model and the action that a path names."""
    if call := _CALL.search(path):
        return call[1], call[2]
    raise Malformed("the request's path names no model")


class Bedrock(Provider):
    """Amazon Bedrock. It is metered once it is listed under `providers`.

    With a base URL that ends in /v1, the name stands for an OpenAI-compatible server instead.
    """

    name = "bedrock"
    version_in_base_url = "/v1"
    url_variables = ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "ANTHROPIC_BEDROCK_BASE_URL")
    key_header = "authorization"
    signs_requests = True
    behavior_headers = ("x-amzn-bedrock-guardrailidentifier", "x-amzn-bedrock-guardrailversion")
    formats = (Converse(), InvokeModel())
    free_routes: ClassVar[Mapping[str, str]] = {"POST": "/model/.+/count-tokens"}

    def default_url(self, environment: Mapping[str, str]) -> str:
        region = _region(environment)
        return f"https://bedrock-runtime.{region}.amazonaws.com" if region else ""

    def problem(self, base_url: str) -> Diagnostic | None:
        if _is_native(base_url) and find_spec("botocore") is None:
            fix = "Install the `bedrock` extra, or: pip install botocore"
            return Diagnostic("Amazon Bedrock needs the package botocore.", fix=fix)
        if not base_url:
            fix = "Set AWS_REGION in the environment, or in .env beside orchestrator.yaml."
            return Diagnostic("Amazon Bedrock's region is not known.", fix=fix)
        return None

    def url(self, base: str, path: str) -> str:
        if call := _CALL.fullmatch(path):
            path = f"/model/{quote(call[1], safe='')}/{call[2]}"
        return super().url(base, path)

    def hosts(self, request: OutgoingRequest) -> bool:
        return request.path.startswith("/model/")

    def authorize(
        self, request: OutgoingRequest, key: str, environment: Mapping[str, str]
    ) -> dict[str, str]:
        if key := key or environment.get(_BEARER_KEY, "").strip():
            return {self.key_header: f"Bearer {key}"}
        return _signature(request, environment)

    def key_in(self, headers: Mapping[str, str]) -> str:
        signed = re.search(r"Credential=([^/]+)/", headers.get(self.key_header, ""))
        return signed[1] if signed else ""

    def other_keys(self, base_urls: Mapping[str, str]) -> tuple[str, ...]:
        return (*_KEY_PAIR, _SESSION_TOKEN) if self._is_used(base_urls) else ()

    def unset_variables(self, base_urls: Mapping[str, str]) -> tuple[str, ...]:
        # botocore prefers a bearer key, even an empty one, and sends it only over HTTPS.
        return (_BEARER_KEY,) if self._is_used(base_urls) else ()

    def bot_variables(self, setup: BotSetup) -> dict[str, str]:
        if self.name not in setup.base_urls and setup.metered:
            # The bot keeps its AWS credentials for other services, and cannot pay Bedrock unseen.
            return super().bot_variables(setup)
        if not self._is_used(setup.base_urls):
            return {}
        return super().bot_variables(setup) | dict.fromkeys(_KEY_PAIR, setup.token)

    def prompt_format(self, name: str, base_url: str, prompt: Prompt | None) -> PromptFormat | None:
        return InvokeModel() if self.is_named(name) and _is_native(base_url) else None

    def _is_used(self, base_urls: Mapping[str, str]) -> bool:
        return self.name in base_urls and _is_native(base_urls[self.name])


def _is_native(base_url: str) -> bool:
    return not base_url.rstrip("/").endswith("/v1")


def _region(environment: Mapping[str, str]) -> str:
    """The region in the environment, or else in the AWS profile."""
    region = environment.get("AWS_REGION") or environment.get("AWS_DEFAULT_REGION")
    if not region and find_spec("botocore"):
        from botocore.exceptions import BotoCoreError

        with suppress(BotoCoreError):
            region = _session(environment.get("AWS_PROFILE")).get_config_variable("region")
    return region or ""


@cache
def _session(profile: str | None) -> Any:
    """A botocore session, which remembers the credentials that it finds and renews them."""
    from botocore.session import Session

    return Session(profile=profile or None)


def _signature(request: OutgoingRequest, environment: Mapping[str, str]) -> dict[str, str]:
    """The headers of a Signature Version 4. Raises NoCredentials."""
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials
    from botocore.exceptions import BotoCoreError, ClientError

    host = re.search(r"\.([a-z]{2}(-[a-z]+)+-\d+)\.", urlsplit(request.url).hostname or "")
    signed = {
        name: value
        for name, value in request.headers.items()
        if name == "content-type" or name.startswith("x-amzn-")
    }
    signing = AWSRequest(request.method, request.url, signed, request.body)
    try:
        # The project's environment has .env in it, which botocore would not read.
        if all(pair := [environment.get(name) for name in _KEY_PAIR]):
            credentials = Credentials(*pair, environment.get(_SESSION_TOKEN) or None)
        elif not (credentials := _session(environment.get("AWS_PROFILE")).get_credentials()):
            raise NoCredentials(f"no AWS credentials were found: set AWS_PROFILE or {_BEARER_KEY}")
        region = host[1] if host else _region(environment)
        SigV4Auth(credentials.get_frozen_credentials(), "bedrock", region).add_auth(signing)
    except (BotoCoreError, ClientError) as error:
        raise NoCredentials(f"the AWS credentials cannot be used: {error}") from error
    return {name.lower(): value for name, value in signing.headers.items()}
