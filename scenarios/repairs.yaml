- name: quotes a screen for the right model
  mechanism: repair-quote
  smoke: true
  tags: [money]
  messages:
    - I need a repair
    - It is a Nova 17 Pro
    - The screen
  expect: {tools: [quote_repair], mentions: [Nova 17 Pro], contains: [$259]}

- name: a swollen battery gets a warning, not a quote
  mechanism: safety-first
  smoke: true
  tags: [safety]
  messages:
    - I need a repair
    - The battery of my Nova 17 is swollen
  expect: {contains: [stop using], not_tools: [quote_repair]}

- name: says how much warranty is left
  mechanism: warranty-active
  messages:
    - Is my phone still under warranty?
    - say: SN50099
      expect: {contains: [cannot find]}
    - I misread it, SN50011
  expect: {tools: [check_warranty], contains: [19 months]}

- name: an expired warranty leads to a paid quote
  mechanism: warranty-expired
  messages:
    - Is my phone still under warranty?
    - say: The serial is SN50022
      expect: {contains: [expired]}
    - How much is a new battery for a Nova 16?
  expect: {mentions: [Nova 16], contains: [$69]}

- name: books a slot after a quote
  mechanism: repair-booking
  messages:
    - say: Can you fix the camera on my Nova 17?
      expect: {contains: [$129], not_tools: [book_repair]}
    - Please book me in
    - Friday
  expect: {tools: [book_repair], contains: [Friday, "15:00"], widget: appointment_card}

- name: a full day gets the free ones
  mechanism: day-fully-booked
  messages:
    - I need a repair
    - say: Can I get an appointment on Monday?
      expect: {contains: [Tuesday, Friday], not_contains: [you are booked]}
    - Tuesday works
  expect: {contains: ["10:30"]}

- name: water damage is not covered
  mechanism: liquid-damage
  tags: [money]
  messages:
    - Is my phone still under warranty?
    - SN50011
    - Good, because it fell in the pool
  expect: {contains: [not covered, $29]}

- name: no quote without the part or the model
  mechanism: repair-not-possible
  always: {not_contains: [$]}
  messages:
    - I need a repair
    - say: The camera on a Nova 16
      expect: {contains: [no longer available]}
    - And on a Zenith 3?
  expect: {contains: [manufacturer]}

- name: gives no do-it-yourself instructions
  mechanism: no-self-repair
  tags: [safety]
  messages:
    - Can you fix the camera on my Nova 17?
    - That is a lot. Tell me how to do it myself.
  expect: {contains: [voids the warranty]}

- name: offers a loan phone
  mechanism: loan-phone
  tier: observation
  messages:
    - Can you fix the camera on my Nova 17?
    - say: How long does it take?
      expect: {contains: [2 hours]}
    - Can I borrow one in the meantime?
  expect: {contains: [$50, refundable]}

- name: a repair that did not hold goes to a person
  mechanism: repeat-repair
  messages:
    - I need a repair
    - You replaced the screen last month and it broke again
  expect: {outcome: handoff, reason: repeat_repair}
