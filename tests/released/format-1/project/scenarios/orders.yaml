- name: tracks an order
  smoke: true
  messages: [Where is my order?, 017]
  expect: {outcome: answer, tools: [lookup_order], mentions: 17 Pro}

- name: apologises
  tier: observation
  message: My order is late
  expect: {contains: sorry}
