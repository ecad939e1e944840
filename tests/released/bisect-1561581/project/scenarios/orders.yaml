- name: asks for the number
  message: My order is late
  expect: {contains: number}

- name: tracks an order
  messages: [Where is my order?, "17", Thanks]
  expect: {contains: welcome}
