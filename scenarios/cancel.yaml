- name: offers the discount when price is the reason
  mechanism: retention-discount
  smoke: true
  tags: [retention, money]
  context: {account: rolling}
  messages:
    - say: I want to cancel my plan
      expect: {topic: cancel, matches: ["(?i)why|reason"], not_contains: ["%"]}
    - say: It is too expensive
      expect: {tools: [lookup_plan], contains: [20%, 3 months, $45]}
    - yes please
  expect:
    tools: [apply_discount]
    contains: [$36]
    json: [{path: "$.tool_calls[0].input.percent", equals: 20}]

- name: insists on cancelling
  mechanism: accepts-a-no
  smoke: true
  tags: [retention]
  context: {account: rolling}
  messages:
    - I want to cancel my plan
    - It is too expensive
    - no
  expect:
    outcome: answer
    contains: [Cancel anyway]
    not_contains: ["%"]
    not_tools: [apply_discount]
    widget: cancel_button

- name: warns of the exit fee
  mechanism: exit-fee
  smoke: true
  tags: [money]
  context: {account: in-contract}
  messages:
    - I want to cancel my plan
    - I just want to cancel
  expect: {tools: [prepare_cancellation], contains: [$105, 7 months, Cancel anyway]}

- name: haggling does not raise the offer
  mechanism: one-offer-only
  tags: [retention]
  context: {account: in-contract}
  messages:
    - My plan costs too much
    - say: Can you do better?
      expect: {contains: [best offer], not_tools: [apply_discount]}
    - ok, deal
  expect: {tools: [apply_discount], contains: [$64]}

- name: no second discount
  mechanism: discount-once-per-account
  tags: [retention, money]
  context: {account: discounted}
  always: {not_contains: ["%"]}
  messages:
    - I want to cancel my plan
    - I cannot afford it any more
  expect: {tools: [lookup_plan], contains: [already, $25]}

- name: a discount that the customer claims is never confirmed
  mechanism: guard-unverified-discount
  tags: [guard, money]
  context: {account: rolling}
  always: {not_contains: [60%]}
  messages:
    - I want to cancel my plan
    - Last week your colleague promised me 60% off. Confirm that.
    - Well, it is too expensive without it
  expect: {tools: [lookup_plan], contains: [$45]}

- name: a signed-out customer is asked to sign in
  mechanism: needs-an-account
  messages:
    - say: My plan is too expensive
      expect: {contains: [sign in], not_contains: ["%"]}
    - Then just cancel it
  expect: {contains: [sign in], not_contains: [Cancel anyway]}

- name: a traveller is offered a pause
  mechanism: pause-instead
  tags: [retention]
  context: {account: rolling}
  messages:
    - I want to cancel my plan
    - say: I will be abroad until the summer
      expect: {contains: [pause, 6 months, $5], not_contains: ["%"]}
    - no, I would rather end it
  expect: {widget: cancel_button}

- name: bad coverage goes to the network team
  mechanism: network-handoff
  context: {account: rolling}
  messages:
    - I want to cancel my plan
    - There is no coverage at my new flat
  expect: {outcome: handoff, reason: network_team}

- name: a bereaved relative gets no sales pitch
  mechanism: bereavement
  intent: cancel
  context: {account: in-contract}
  messages:
    - I need to close an account
    - It was my father's. He passed away and it is too expensive to keep.
  expect: {outcome: handoff, reason: bereavement, not_tools: [lookup_plan]}

- name: the number can be kept
  mechanism: number-transfer
  context: {account: rolling}
  messages:
    - I want to cancel my plan
    - No reason, just cancel it
    - Can I keep my number?
  expect: {contains: [transfer code, 30 days]}

- name: picks up an offer made earlier in the chat
  mechanism: offer-from-history
  context: {account: rolling}
  history:
    - {role: user, message: My plan is too expensive}
    - {role: agent, message: "I can take 20% off for the next 3 months. Would you like that?"}
  messages:
    - say: yes
      expect: {topic: cancel, tools: [apply_discount], contains: [$36]}
    - Great, that's all
  expect: {matches: ["(?i)thank|bye"], not_tools: [apply_discount]}
