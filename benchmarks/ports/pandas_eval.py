"""Column arithmetic as pandas advises to speed it up: through `DataFrame.eval`, with numexpr."""

import numpy as np


def pd_column_arithmetic(df):
    df["ret"] = df.eval("log(close / @before)", local_dict={"before": df["close"].shift(1)})
    df["typical"] = df.eval("(high + low + close) / 3")
    df["gk"] = df.eval("0.5 * log(high / low) ** 2 - (2 * log(2) - 1) * log(close / open) ** 2")
    df["flow"] = df.eval("((close - low) - (high - close)) / (high - low) * volume")
    pnl = {}
    for threshold in [0.5, 1.0, 1.5, 2.0, 2.5, 3.0]:
        z = df.eval("(ret - @mean) / @std", local_dict={"mean": df["ret"].mean(), "std": df["ret"].std()})
        df["signal"] = np.where(z > threshold, -1, np.where(z < -threshold, 1, 0))
        df["pnl"] = df.eval("@held * ret - 1e-5 * abs(signal - @held)", local_dict={"held": df["signal"].shift(1)})
        pnl[threshold] = df["pnl"].sum()
    return pnl


def heat_index(df):
    df["heat"] = df.eval(
        "-42.379 + 2.049 * t + 10.143 * rh - 0.2248 * t * rh - 0.00684 * t * t - 0.0548 * rh * rh"
        " + 0.00123 * t * t * rh + 0.00085 * t * rh * rh - 0.000002 * t * t * rh * rh"
    )
    df["chill"] = df.eval("35.74 + 0.6215 * t - 35.75 * wind ** 0.16 + 0.4275 * t * wind ** 0.16")
    df["feels"] = np.where(df["t"] > 80, df["heat"], np.where(df.eval("t < 50 and wind > 3"), df["chill"], df["t"]))
    df["jump"] = df.eval("abs(feels - @before) / @before", local_dict={"before": df["feels"].shift()}).clip(0, 1)
