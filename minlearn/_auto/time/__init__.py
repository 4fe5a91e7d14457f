"""Later rows: the time column, a trend for each series, and backtests. Begin with `backtest`."""
