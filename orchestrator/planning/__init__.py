"""Pure planning: select, estimate, apply the policy."""
