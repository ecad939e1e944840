bot:
  model: openai:gpt-4.1
  repeatable: true
  chat:
    system: prompt.md
    tools:
      - {name: lookup_order, description: The status of an order., input: {id: string}, mock: shipped}
providers:
  openai: {stand_in: "model:answer"}
flows:
  orders: {paths: [prompt.md]}
recordings: {max_age_days: 36500}
catalog: {names: [Nova 17 Pro, Nova 17 Pro Max]}
parallel: 1
