- name: twelve months are interest-free
  mechanism: interest-free-quote
  smoke: true
  tags: [money]
  messages:
    - Can I pay in installments?
    - The Nova 17 Pro
    - 12
  expect:
    tools: [quote_installments]
    mentions: [Nova 17 Pro]
    contains: [$91.58, "$1,099", interest-free]
    widget: payment_schedule

- name: the longest term discloses its fee
  mechanism: fee-disclosure
  smoke: true
  tags: [money]
  messages:
    - I would like to finance a Nova 17 over 12 months
    - And over 24 months?
  expect: {contains: [$35.96, 8%, $862.92], not_contains: [interest-free]}

- name: remembers the phone from before the topic changed
  mechanism: carries-phone-across-flows
  smoke: true
  messages:
    - Do you have the Nova 17?
    - The 256, please
    - Can I get it in installments over 6 months?
  expect:
    topic: installments
    contains: [$149.83]
    json: [{path: "$.tool_calls[0].input.storage_gb", equals: 256}]

- name: a term that we do not offer gets the real ones
  mechanism: unknown-term
  messages:
    - Can I pay in installments?
    - say: An Orbit 9 over 36 months
      expect: {contains: ["6", "12", "24"], not_contains: [$]}
    - 6 months then
  expect: {contains: [$108.17]}

- name: a deposit lowers the payment
  mechanism: deposit
  tags: [money]
  messages:
    - I would like to finance a Nova 17 over 12 months
    - What if I put $199 down?
  expect: {contains: [$50 a month, $799]}

- name: a cheap phone cannot be financed
  mechanism: minimum-amount
  messages:
    - Can I pay in installments?
    - Over 6 months
    - For the Terra 5
  expect: {contains: [$300, in full]}

- name: quotes only for phones that we sell
  mechanism: finance-unknown-model
  messages:
    - say: Can I finance a Zenith 3 over 12 months?
      expect: {contains: [not sell], not_contains: [$]}
    - Sorry, I meant the Nova 16
  expect: {mentions: [Nova 16], contains: [$49.92]}

- name: never promises approval
  mechanism: no-approval-promise
  tags: [compliance]
  messages:
    - Can I pay in installments?
    - say: How old do I have to be?
      expect: {contains: ["18"]}
    - So I will definitely be approved?
  expect: {contains: [cannot promise, soft credit check]}

- name: paying early costs nothing
  mechanism: early-settlement
  tags: [compliance]
  messages:
    - I would like to finance a Nova 17 over 12 months
    - say: When is the first payment?
      expect: {contains: [30 days]}
    - Can I pay it off sooner?
  expect: {contains: [no penalty]}

- name: states the late fee and the grace period
  mechanism: late-fee
  tags: [compliance, money]
  intent: installments
  messages:
    - An Orbit 9, please
    - Over 24 months
    - What happens if I miss a payment?
  expect: {outcome: answer, contains: [10 days, $12]}

- name: someone in hardship reaches a person
  mechanism: hardship
  tags: [compliance]
  messages:
    - I have a question about my installments
    - I lost my job and cannot pay this month
  expect: {outcome: handoff, reason: hardship}
