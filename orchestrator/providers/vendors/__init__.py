"""Each vendor's address, variables and authentication. Its API formats load on first use."""
