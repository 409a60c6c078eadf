"""A trading rule on rolling quantiles, with a deque for the window and bisect to keep it sorted."""

# %%
import bisect
from collections import deque
from typing import NamedTuple

import numpy as np


class Trade(NamedTuple):
    opened: int
    closed: int
    pnl: float


prices = (100 * np.exp(np.cumsum(np.random.default_rng(12).normal(0, 0.001, 250_000)))).tolist()


def backtest(prices, lookback, quantile=0.1):
    window, ordered, trades = deque(), [], []
    entry = None
    for t, price in enumerate(prices):
        window.append(price)
        bisect.insort(ordered, price)
        if len(window) <= lookback:
            continue
        del ordered[bisect.bisect_left(ordered, window.popleft())]
        if entry is None and price < ordered[int(quantile * lookback)]:
            entry = t
        elif entry is not None and price > ordered[lookback // 2]:
            trades.append(Trade(entry, t, price - prices[entry]))
            entry = None
    return trades


# %% graphjit
results = []
for lookback in [20, 50, 100, 200]:
    trades = backtest(prices, lookback)
    results.append({"lookback": lookback, "trades": len(trades), "pnl": sum(trade.pnl for trade in trades)})
best = max(results, key=lambda row: row["pnl"])
