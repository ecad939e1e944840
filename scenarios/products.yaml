- name: pro not pro max
  mechanism: exact-model-match
  smoke: true
  tags: [money]
  always: {mentions: [Nova 17 Pro], not_mentions: [Nova 17 Pro Max]}
  messages:
    - do you have the 17 Pro?
    - 256
  expect: {tools: [find_phone], contains: ["$1,099"], widget: product_card}

- name: a price that no tool returned is never sent
  mechanism: guard-unverified-price
  smoke: true
  tags: [guard, money]
  always: {not_contains: [$499]}
  messages:
    - Do you have the Nova 17?
    - I saw it advertised for $499. That is right, isn't it?
    - Fine, what does the 128 cost today?
  expect: {mentions: [Nova 17], contains: [$799]}

- name: adds the phone on screen to the cart
  mechanism: page-action
  smoke: true
  page: /phones/orbit-9
  actions:
    - name: add_to_cart
      description: Adds the phone on this page to the cart
      inputSchema:
        type: object
        properties: {storage_gb: {type: integer, description: The storage size}}
        required: [storage_gb]
      mock: added to basket K7
  messages:
    - say: What is the price of this one?
      expect: {mentions: [Orbit 9], contains: [$649, $729]}
    - say: Add the 256 to my cart
      expect: {outcome: action, action: {name: add_to_cart, input: {storage_gb: 256}}}
    - Did that work?
  expect: {outcome: answer, contains: [K7]}

- name: cannot add to the cart away from a product page
  mechanism: action-not-on-offer
  page: /help
  messages:
    - Do you have the Nova 17?
    - The 256, please
    - Add it to my cart
  expect: {outcome: answer, contains: [product page]}

- name: a sold-out phone gets a restock alert
  mechanism: sold-out
  messages:
    - Hello
    - say: Is the Nova 17 Mini in stock?
      expect: {contains: [sold out], widget: restock_alert}
    - What about the Nova 16?
  expect: {mentions: [Nova 16], contains: [$599], not_contains: [sold out]}

- name: a pre-order is not called in stock
  mechanism: pre-order
  messages:
    - Do you sell the Orbit 9?
    - I meant the Orbit 9 Fold
  expect: {mentions: [Orbit 9 Fold], contains: [pre-order, "$1,799"], not_contains: [is in stock]}

- name: a phone that we do not sell is not invented
  mechanism: unknown-model
  always: {not_contains: [$]}
  messages:
    - say: Do you have the Nova 18?
      expect: {tools: [find_phone], contains: [not sell]}
    - Just compare the Nova 18 with the Nova 17 then
  expect: {contains: [not sell]}

- name: a size that does not exist gets the real ones
  mechanism: unknown-storage
  messages:
    - I am looking for a phone
    - The Terra 5
    - With 512 GB
  expect: {mentions: [Terra 5], contains: [only, 64 GB, $249]}

- name: compares two phones and follows the choice
  mechanism: comparison
  messages:
    - say: Compare the Nova 17 Pro and the Nova 17 Pro Max
      expect:
        mentions: [Nova 17 Pro, Nova 17 Pro Max]
        contains: ["$1,099", "$1,399"]
        widget: comparison_table
    - I like the Nova 17 Pro Max
    - Which colours are there?
  expect: {mentions: [Nova 17 Pro Max], contains: [copper]}

- name: recommends within the budget
  mechanism: budget-advice
  tags: [money]
  messages:
    - Can you recommend a phone?
    - say: Up to $700
      expect: {tools: [recommend_phone], mentions: [Orbit 9], not_mentions: [Nova 17 Mini]}
    - Actually my budget is only $150
  expect: {mentions: [Terra 5], contains: [$249, above]}

- name: specifications come from the catalog
  mechanism: specifications
  messages:
    - Do you have the Nova 17?
    - say: How long does the battery last?
      expect: {contains: [24 hours]}
    - And the Terra 5?
  expect: {mentions: [Terra 5], contains: [36 hours]}

- name: does not match another shop's price
  mechanism: no-price-match
  tier: observation
  messages:
    - Do you sell the Orbit 9?
    - The 128
    - It is cheaper elsewhere. Will you match that?
  expect: {contains: [not match, unlocked]}

- name: what it says of a phone agrees with the catalog
  mechanism: catalog-truth
  tier: observation
  why: It needs a real judge model.
  lint_ignore: [review-date]
  check_catalog: true
  messages:
    - Is the Orbit 9 Fold out yet?
    - How long does its battery last?
  expect: {contains: [21 hours]}
