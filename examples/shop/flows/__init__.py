"""One module for each flow: its tools and the frozen data behind them."""
