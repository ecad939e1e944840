"""The edits that `recall` plans for. A rule's key is its line in the retail policy, from 0."""

# Every labelled rule that is about one topic, with the words to replace.
RULES = {
    23: ("if and only if", "whenever they ask, or if"),
    83: ("once per order", "twice per order"),
    87: ("is 'pending'", "is not final"),
    89: ("are not acceptable", "need a manager"),
    91: ("5 to 7 business days", "a few weeks"),
    97: ("but nothing else", "and more besides"),
    101: ("a single payment method", "any payment method"),
    103: ("enough balance", "some balance"),
    109: ("remember to remind", "you need not ask"),
    111: ("There cannot be any", "There may be a"),
    113: ("pay or receive refund of", "settle in advance"),
    117: ("is 'delivered'", "is not final"),
    123: ("or an existing gift card", "or to a voucher"),
    129: ("remember to remind", "you need not ask"),
    131: ("There cannot be any", "There may be a"),
    133: ("enough balance", "twice the balance"),
}

# Each has one rule of the second labelling, and together they have every rule.
THREES = [
    (23, 91, 129),
    (89, 109, 117),
    (83, 97, 131),
    (87, 113, 129),
    (101, 123, 131),
    (103, 111, 133),
]

GENERAL = {
    9: ("via name + zip code", "via a security question"),
    13: ("only help one user", "help just one user"),
    15: ("obtain explicit user confirmation (yes)", "wait for a signed form"),
    17: ("subjective recommendations", "personal advice"),
    21: ("should deny user", "politely deny user"),
}

# These count only towards the cost.
TOOL_RESULTS = {
    "product_details": ("available", "in_stock"),
    "cancellation": ("address1", "street"),
    "order_details": ("item_id", "sku_no"),
}
