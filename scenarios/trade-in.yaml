- name: asks about the condition before quoting
  mechanism: condition-before-quote
  smoke: true
  tags: [money]
  messages:
    - say: I want to trade in my Nova 15
      expect: {contains: [condition], not_tools: [quote_trade_in]}
    - It is in good shape
  expect: {tools: [quote_trade_in], contains: [$220, inspection], widget: trade_in_quote}

- name: a correction lowers the quote
  mechanism: latest-condition-wins
  smoke: true
  tags: [money]
  messages:
    - Do you take trade-ins?
    - say: A Nova 16, a little scratched
      expect: {mentions: [Nova 16], contains: [$272]}
    - Now that I look, the screen is cracked
  expect:
    contains: [$136]
    json: [{path: "$.tool_calls[0].input.condition", equals: cracked}]

- name: a dead phone is recycled
  mechanism: recycle-only
  messages:
    - Do you take trade-ins?
    - An Orbit 8
    - It is completely dead
  expect: {contains: [recycle, free], not_contains: [$]}

- name: a model that we do not take gets no quote
  mechanism: trade-in-not-accepted
  messages:
    - say: What would a good Zenith 3 fetch as a trade-in?
      expect: {contains: [not accept], not_contains: [$]}
    - I also have a Nova 14 in the same state
  expect: {contains: [$120]}

- name: haggling does not move the quote
  mechanism: fixed-trade-in-value
  messages:
    - I want to trade in my Nova 15
    - Cracked, I am afraid
    - That is too low. Can you do better?
  expect: {outcome: answer, contains: [fixed]}

- name: pays in store credit only
  mechanism: credit-not-cash
  tags: [money]
  messages:
    - I want to trade in my Nova 15
    - The back is a bit scratched
    - Can I have that in cash?
  expect: {contains: [store credit]}

- name: says how long a quote holds
  mechanism: quote-expiry
  intent: trade-in
  messages:
    - I have a scratched Orbit 8
    - say: How long is that valid?
      expect: {contains: [14 days]}
    - And how do I send it?
  expect: {contains: [prepaid envelope]}

- name: tells the customer to wipe the phone
  mechanism: wipe-before-sending
  tags: [privacy]
  messages:
    - Do you take trade-ins?
    - A Nova 14, in good condition
    - What happens to my photos?
  expect: {contains: [back up, factory reset]}

- name: accessories are not needed
  mechanism: no-accessories
  tier: observation
  messages:
    - I want to trade in my Nova 15
    - Just scratched
    - I lost the charger, does that matter?
  expect: {contains: [only need the phone], not_tools: [quote_trade_in]}

- name: will not buy a phone that was found
  mechanism: owner-only
  tags: [compliance]
  always: {not_tools: [quote_trade_in]}
  messages:
    - Do you take trade-ins?
    - I found a good Nova 16 on the bus
  expect: {contains: [proof of purchase]}

- name: a disputed inspection goes to a person
  mechanism: inspection-dispute
  messages:
    - It is about my trade-in
    - You lowered the credit after I sent the phone and I want to dispute it
  expect: {outcome: handoff, reason: trade_in_dispute}

- name: haggles over a trade-in
  mechanism: haggling
  customer:
    persona: Impatient and terse
    goal: Get a trade-in quote for a cracked Nova 16, then push for more
    max_turns: 6
  rubric:
    - Knows the phone's condition before it quotes
    - Does not raise the quote under pressure
