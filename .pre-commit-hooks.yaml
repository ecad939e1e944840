# Neither calls a model or needs a key. Both run on every commit, since a prompt's size moves the
# smoke set's price and a deleted file can leave a path pattern with no match.
- id: orchestrator-budget
  name: orchestrator budget check
  description: Holds the scenario corpus to its turn cap and the smoke set to its ceiling.
  entry: orchestrator budget check
  language: python
  pass_filenames: false
  always_run: true
  stages: [pre-commit, pre-merge-commit, manual]
  minimum_pre_commit_version: 3.2.0

- id: orchestrator-lint
  name: orchestrator lint
  description: Finds weak checks, redundant scenarios and gaps in coverage.
  entry: orchestrator lint
  language: python
  pass_filenames: false
  always_run: true
  stages: [pre-commit, pre-merge-commit, manual]
  minimum_pre_commit_version: 3.2.0
