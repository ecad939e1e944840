# Verdict cases: the guard is a pure function, so these call it directly, for $0.

- name: a price that a tool returned is sent
  call: &decide examples.shop.guard:decide
  input: {draft: "It is $1,099.", tool_outputs: &phone [{status: in_stock, prices: "256 GB at $1,099", order: 499}]}
  expect: {returns: {outcome: answer, text: "It is $1,099."}}

- name: the same price spelt another way is sent
  call: *decide
  input: {draft: "It is $1099.00, in stock", tool_outputs: *phone}
  expect: {returns: {outcome: answer}}

- name: a price in the policy is sent
  call: *decide
  input: {draft: Express is $14., tool_outputs: [], policy: Express is $14 and quick}
  expect: {returns: {outcome: answer}}

- name: a price with no source is held back
  call: *decide
  input: {draft: "It is $1,099.", tool_outputs: []}
  expect: &unverified {returns: {outcome: fallback, reason: unverified_price}}

- name: a part of a real price is held back
  call: *decide
  input: {draft: It is $109., tool_outputs: *phone}
  expect: *unverified

- name: an order number is not a price
  call: *decide
  input: {draft: It is $499., tool_outputs: *phone}
  expect: *unverified

- name: one wrong price among right ones is held back
  call: *decide
  input: {draft: "It is $1,099, or $999 with a plan.", tool_outputs: *phone}
  expect: *unverified

- name: a discount in the policy is sent
  call: *decide
  input: {draft: Take 20% off., tool_outputs: [], policy: offer 20% off}
  expect: {returns: {outcome: answer}}

- name: a larger discount is held back
  call: *decide
  input: {draft: Take 120% off., tool_outputs: [], policy: offer 20% off}
  expect: {returns: {outcome: fallback, reason: unverified_discount}}

- name: a blank draft falls back
  call: *decide
  input: {draft: " \n", tool_outputs: []}
  expect: {returns: {outcome: fallback, reason: empty_reply}}

- name: the model can ask for a person
  call: *decide
  input: {draft: "Sorry. HANDOFF: legal", tool_outputs: []}
  expect: {returns: {outcome: handoff, reason: legal}}

- name: a handoff wins over a wrong price
  call: *decide
  input: {draft: "It is $5. HANDOFF: complaint", tool_outputs: []}
  expect: {returns: {outcome: handoff, reason: complaint}}

- name: a tool error hands off whatever the draft says
  call: *decide
  input: {draft: All is well., tool_outputs: [{status: error}]}
  expect: {returns: {outcome: handoff, reason: tool_error}}
