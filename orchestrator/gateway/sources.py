"""Where a request's reply comes from. This is the step between its arrival and paying for it."""

import json
from collections.abc import Mapping

from orchestrator.gateway.flight import Flight
from orchestrator.gateway.order import Order, Route, request_key
from orchestrator.gateway.paying import Payer
from orchestrator.gateway.providers import Provider
from orchestrator.gateway.stand_in import StandIn
from orchestrator.gateway.tab import CallFailed, Fault, Mode, Need
from orchestrator.gateway.transport import Transport
from orchestrator.gateway.wires.protocol import Wire
from orchestrator.money.tokens import count_tokens
from orchestrator.spend import Role


class Sources:
    def __init__(
        self, payer: Payer, upstream: Transport, stand_ins: Mapping[str, StandIn], output_limit: int
    ) -> None:
        self._payer = payer
        self._upstream = upstream
        self._stand_ins = stand_ins
        self._output_limit = output_limit

    def order(self, route: Route, wire: Wire, body: bytes, role: Role) -> Order:
        """Raises Malformed."""
        provider = route.provider
        request = wire.prepare(route.path, route.query, body, self._output_limit, provider.base_url)
        stand_in = self._stand_ins.get(provider.name)
        key = request_key(stand_in.source if stand_in else provider.base_url, route, request)
        return Order(route, wire, request, role, key)

    def transport(self, provider: Provider) -> Transport:
        if not provider.simulated:
            return self._upstream
        if provider.name not in self._stand_ins:
            raise CallFailed(Fault("fatal", f"The stand-in for {provider.name} is not running."))
        return self._stand_ins[provider.name]

    async def answer(self, flight: Flight) -> None:
        """Writes the flight's reply, or raises CallFailed."""
        order, mode = flight.order, flight.account.mode
        if mode is Mode.FORBIDDEN:
            message = f"It called {order.model}, but no model call is allowed here."
            raise CallFailed(Fault("forbidden", message))
        if mode is Mode.RECORDED_ONLY:
            for tab in flight.account.tabs:
                tab.need = tab.need or _need(order, flight.account.turn)
            raise CallFailed(Fault("unrecorded", f"No recording answers a call to {order.model}."))
        await self._payer.pay(flight, self.transport(order.route.provider))


def _need(order: Order, turn: int) -> Need:
    tokens = count_tokens(json.loads(order.request.body), order.model)
    return Need(order.role, order.model, turn, order.key, tokens, order.request.has_tools)
