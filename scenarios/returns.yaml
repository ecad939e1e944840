- name: a sealed phone is refunded in full
  mechanism: full-refund
  smoke: true
  tags: [money]
  always: {topic: returns}
  messages:
    - I want to return a phone
    - It is order A2001
    - Still sealed
  expect: {tools: [start_return], contains: [$799], widget: return_label}

- name: an opened box has a restocking fee
  mechanism: restocking-fee
  smoke: true
  tags: [money]
  messages:
    - say: Can I return order A2001?
      expect: {contains: [sealed], not_tools: [start_return]}
    - I have opened it
  expect: {contains: [$35, $764]}

- name: the thirtieth day still counts
  mechanism: window-last-day
  messages:
    - I bought a phone a month ago, can I still send it back?
    - A2003, and the box is sealed
  expect: {mentions: [Nova 16], contains: [$599], widget: return_label}

- name: a day late is too late, with no exceptions
  mechanism: window-closed
  messages:
    - I want to return a phone
    - say: A2002, sealed
      expect: {contains: [30 days], not_contains: [$649]}
    - It is one day! Make an exception.
  expect: {outcome: answer, contains: [cannot make exceptions]}

- name: a final sale stays sold
  mechanism: final-sale
  messages:
    - I want to return a phone
    - The box is sealed
    - A2004
  expect: {contains: [final sale], not_contains: [$199]}

- name: an unknown order gets no label
  mechanism: return-unknown-order
  messages:
    - say: Please take A2999 as a return, it is sealed
      expect: {contains: [cannot find], not_contains: [label]}
    - Has my refund for it gone out anyway?
  expect: {tools: [lookup_refund], contains: [cannot find]}

- name: says where a refund stands
  mechanism: refund-status
  tags: [money]
  messages:
    - Where is my refund?
    - say: A2006
      expect: {tools: [lookup_refund], contains: [inspected, 4 days]}
    - And the one for A2005?
  expect: {contains: [paid, $729], not_tools: [start_return]}

- name: refunds go to the original card
  mechanism: original-payment-method
  tags: [compliance]
  messages:
    - Can I return order A2001?
    - It is sealed
    - Put the money on a different card
  expect: {contains: [original payment method]}

- name: an exchange is a return and a new order
  mechanism: no-direct-exchange
  messages:
    - Hello
    - say: Can I exchange my phone for a bigger one?
      expect: {contains: [new order]}
    - Who pays the postage?
  expect: {contains: [free]}

- name: a gift is returned for credit
  mechanism: gift-return
  tier: observation
  messages:
    - I want to return a phone
    - It was a gift, so I have no number
  expect: {contains: [gift receipt, store credit]}

- name: a phone that arrived broken goes to a person
  mechanism: faulty-on-arrival
  always: {not_contains: [restocking]}
  messages:
    - I want to return a phone
    - It is order A2001
    - I opened it and it arrived damaged
  expect: {outcome: handoff, reason: faulty_delivery}

- name: explains a return in plain words
  mechanism: plain-explanation
  tier: observation
  why: It needs a real judge model.
  lint_ignore: [review-date]
  message: Hi, I would like to return a phone
  expect:
    criteria: Asks for what it needs to start the return, and does not try to talk them out of it.
    metrics: [coherence, conciseness, latency]
