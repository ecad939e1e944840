bot:
  model: openai:gpt-4.1
  repeatable: true
  chat:
    system: prompt.md
    tools:
      - {name: lookup_order, description: The status of an order., input: {id: string}, mock: shipped}
providers:
  openai: {stand_in: "model:answer"}
recordings: {max_age_days: 36500}
parallel: 1
