"""`coverage`: which rules of the prompt a gate guards, shown by running gates without them.

- `survey.survey(workspace)` is free. It gives a `Survey`, whose `coverage()` is the `Coverage` that
  is shown: each `Rule` with its status, guards and likeliest gates, and each tool with its gates.
  With `replay=False` it starts no bot, and reads the recordings alone. `Survey.prompts` has each
  agent's prompt, and `selection.rules.sentences_of(prompt)` the span of each rule in it.
  `Survey.ranked(rule)` lists every gate that comes near a rule, and `Survey.lock` holds the proofs
  (`selection/proofs.py`).
- `trial.try_without(run, scenario, rule)` runs any scenario once without a rule, and
  `trial.try_as_it_is(run, scenario)` with the whole prompt. Open the run with `command=COVERAGE`
  (`history/journal.py`), so that its attempts count as no result of the bot.
- `prove.prove` is `coverage --prove`. `prove.Prover` confirms failures and writes the lock.
- `draft.draft` is `coverage --draft`, with `ideas.py` and `candidates.py`.
"""
