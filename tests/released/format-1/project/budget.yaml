turns: {total: 3, per_flow: {orders: 3}}
usd: {run: 5.00, smoke: 1.00, confirm_above: 1.00, week: 25.00}
full_runs_per_week: 3
prices:
  "openai:gpt-4.1": {input: 2.00, cached_input: 0.50, output: 8.00}
