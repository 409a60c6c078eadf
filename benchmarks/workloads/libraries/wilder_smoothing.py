"""The relative strength index, by a function that fills a Series through .iloc."""

# %%
import numpy as np
import pandas as pd

rng = np.random.default_rng(3)
close = pd.Series(50 * np.exp(rng.normal(0, 0.01, 10_000).cumsum()))


def rsi(prices, period=14):
    delta = prices.diff()
    gain, loss = delta.clip(lower=0), -delta.clip(upper=0)
    avg_gain, avg_loss = gain.rolling(period).mean(), loss.rolling(period).mean()
    for i in range(period + 1, len(prices)):
        avg_gain.iloc[i] = (avg_gain.iloc[i - 1] * (period - 1) + gain.iloc[i]) / period
        avg_loss.iloc[i] = (avg_loss.iloc[i - 1] * (period - 1) + loss.iloc[i]) / period
    return 100 - 100 / (1 + avg_gain / avg_loss)


# %% graphjit
strength = rsi(close)
