# Runs only with --kind contract, or by name.
- name: the store still exports prices
  contract: {call: "examples.shop.store:fetch_products", schema: examples/shop/products.schema.json}
