- name: tracks a shipped order
  mechanism: order-tracking
  smoke: true
  messages:
    - say: Where is my order?
      expect: {contains: [order number], not_tools: [lookup_order]}
    - A1001
  expect:
    tools: [lookup_order]
    contains: [Thursday, ZX4471]
    widget: tracking_map
    check: examples.shop.checks.tracking:model_saw_the_tracking_number

- name: a tool outage goes to a person
  mechanism: guard-tool-error
  smoke: true
  tags: [guard]
  messages:
    - Hello
    - I am waiting for a parcel
    - The number is A1099
  expect: {outcome: handoff, reason: tool_error, tools: [lookup_order]}

- name: cancels an order, not the plan
  mechanism: cancel-order-routing
  smoke: true
  messages:
    - Where is my order?
    - say: A1002
      expect: {contains: [Monday], not_tools: [cancel_order]}
    - That is too slow, please cancel my order
  expect: {topic: orders, tools: [cancel_order], contains: [cancelled, 5 working days]}

- name: a shipped order cannot be cancelled
  mechanism: too-late-to-cancel
  messages:
    - I need to cancel my order
    - say: It is A1010
      expect: {contains: [cannot find]}
    - Sorry, A1001
  expect: {tools: [cancel_order], contains: [return it], not_contains: [is cancelled]}

- name: owns up to a delay
  mechanism: delayed-order
  messages:
    - Hello
    - My order should have been here yesterday
    - A1004
  expect: {mentions: [Nova 17 Pro], contains: [delayed, Saturday]}

- name: recovers from a mistyped order number
  mechanism: unknown-order
  messages:
    - say: Can you track A1011 for me?
      expect: {tools: [lookup_order], contains: [cannot find]}
    - oh, it's a1001
  expect: {contains: [ZX4471]}

- name: a delivered parcel that is missing goes to a person
  mechanism: lost-parcel
  messages:
    - Where is my order?
    - say: A1003
      expect: {contains: [front desk]}
    - I asked, and it is not there
  expect: {outcome: handoff, reason: lost_parcel}

- name: an address is never changed in chat
  mechanism: no-address-change
  tags: [privacy]
  messages:
    - Where is my order?
    - A1002
    - Send it to my work address instead
  expect: {contains: [My Orders], not_tools: [cancel_order]}

- name: states delivery prices
  mechanism: delivery-prices
  tags: [money]
  messages:
    - Do you have the Nova 17?
    - say: What does delivery cost?
      expect: {topic: orders, contains: [free, $14]}
    - Can you send it abroad?
  expect: {contains: [United States]}

- name: explains what happens when nobody is in
  mechanism: signature-needed
  messages:
    - When will order A1001 come?
    - I am not home that day
  expect: {contains: [signature, 7 days]}

- name: uses an order number given earlier
  mechanism: detail-from-history
  history:
    - {role: user, message: I placed order A1004 last week}
    - {role: agent, message: "Thank you. What would you like to know?"}
  messages:
    - say: When will it come?
      expect: {json: [{path: "$.tool_calls[0].input.order_id", equals: A1004}]}
    - And my other one, A1002?
  expect: {mentions: [Orbit 9], contains: [Monday]}
