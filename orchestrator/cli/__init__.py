"""One module per command: parse, call the api, render."""
