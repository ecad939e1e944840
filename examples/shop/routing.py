"""Which flow a conversation is in. No model is asked."""

import re

from .flows import cancel, general, installments, orders, products, repairs, returns, trade_in

# The first match wins. These words change the subject at any point in a chat.
SWITCHES = (
    (returns.FLOW, r"return|refund|send \w+ back|exchange"),
    (orders.FLOW, r"where is my|track|deliver|shipping|cancel (my |the |that )?order"),
    (cancel.FLOW, r"cancel|my plan|my bill"),
    (trade_in.FLOW, r"trade"),
    (installments.FLOW, r"install?ment|financ|pay monthly"),
    (repairs.FLOW, r"repair|warranty|fix"),
    (general.FLOW, r"opening hours|your stores?\b"),
    (products.FLOW, r"do you (have|sell)|in stock|compare|price of|cart\b"),
)
# These only open a subject: an order number given during a return must not end the return.
OPENERS = (
    (orders.FLOW, r"order|parcel"),
    (products.FLOW, r"nova|orbit|terra|phone\b|\d\d pro"),
)
BY_NAME = {flow.name: flow for flow, _ in SWITCHES}

ASKS_FOR_A_PERSON = re.compile(
    r"\b(talk|speak|chat|connect me|put me through|get me|want|need)\b.{0,20}"
    r"\b(person|human|agent|manager)\b",
    re.IGNORECASE,
)


def choose_flow(customer_messages, intent=None):
    """`intent` is the button that opened the chat, if one did."""
    flow = BY_NAME.get(intent, general.FLOW)
    for message in customer_messages:
        routes = SWITCHES + OPENERS if flow is general.FLOW else SWITCHES
        matches = (to for to, words in routes if re.search(rf"\b({words})", message, re.I))
        flow = next(matches, flow)
    return flow
