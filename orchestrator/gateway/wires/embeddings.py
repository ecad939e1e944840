"""OpenAI's embeddings: input only, and never streamed."""

from orchestrator.gateway.wires import requests
from orchestrator.gateway.wires.openai import OpenAIErrors, model_at, reading_of
from orchestrator.gateway.wires.protocol import Malformed, Request, StreamReader
from orchestrator.money.loose import mapping, parse
from orchestrator.money.metering import Reading


class Embeddings(OpenAIErrors):
    name = "embeddings"

    def prepare(
        self, path: str, query: str, body: bytes, output_limit: int, base_url: str = ""
    ) -> Request:
        asked = requests.load(body)
        model = model_at(path, asked)
        canonical = {**requests.canonical(asked), "model": model}
        return Request(model, body, canonical, requests.demand_of(asked, 0, {}))

    def read(self, body: bytes) -> Reading:
        return reading_of(mapping(parse(body)))

    def stream(self, request: Request) -> StreamReader:
        raise Malformed("embeddings are not streamed")
