turns: {total: 20}
usd: {run: 5.00, smoke: 1.00, confirm_above: 1.00}
prices:
  "openai:gpt-4.1": {input: 2.00, cached_input: 0.50, output: 8.00}
