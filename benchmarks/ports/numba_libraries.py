"""Cells of pandas, SciPy and records as their authors would rewrite them for Numba, on one core.

Taking the arrays out of a frame, and putting the results back, is part of a rewrite and is timed.
"""

import math

import numpy as np
import pandas as pd
from numba import njit
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit, minimize


def arrays(frame, names):
    return [frame[name].to_numpy() for name in names.split()]


def curve_fit_callback(model, x, y):
    return curve_fit(compiled(model), x, y, p0=[1, 2.8, 1, 1, 6.2, 1, 1, 3])


def compiled(function, made={}):  # noqa: B006
    """The plain cell defines its function anew before each run, and a warm run must not compile it again."""
    return made.setdefault(function.__name__, njit(function))


@njit
def cluster_energy(x):
    total = 0.0
    for i in range(0, len(x), 3):
        for j in range(i + 3, len(x), 3):
            r2 = (x[i] - x[j]) ** 2 + (x[i + 1] - x[j + 1]) ** 2 + (x[i + 2] - x[j + 2]) ** 2
            total += 4 * (r2**-6 - r2**-3)
    return total


def minimize_callback(x0):
    return minimize(cluster_energy, x0, method="L-BFGS-B").x


def solve_ivp_callback(kuramoto, theta0):
    return solve_ivp(compiled(kuramoto), (0, 40), theta0, args=(1.5,), rtol=1e-8, atol=1e-8).y[:, -1]


@njit
def option_prices(spot, strike, years, vol, is_call):
    prices = np.empty(len(spot))
    for i in range(len(spot)):
        spread, sign = vol[i] * math.sqrt(years[i]), 1 if is_call[i] else -1
        d1 = (math.log(spot[i] / strike[i]) + (0.03 + vol[i] ** 2 / 2) * years[i]) / spread
        first, second = math.erf(sign * d1 / math.sqrt(2)), math.erf(sign * (d1 - spread) / math.sqrt(2))
        prices[i] = sign * (spot[i] * (1 + first) - strike[i] * math.exp(-0.03 * years[i]) * (1 + second)) / 2
    return prices


def pd_apply_rows(df):
    df["price"] = option_prices(*arrays(df, "S K T vol"), (df["kind"] == "call").to_numpy())


@njit
def bar_columns(close, opened, high, low, volume):
    ret = np.full(len(close), np.nan)
    ret[1:] = np.log(close[1:] / close[:-1])
    gk = 0.5 * np.log(high / low) ** 2 - (2 * np.log(2) - 1) * np.log(close / opened) ** 2
    return ret, (high + low + close) / 3, gk, ((close - low) - (high - close)) / (high - low) * volume


@njit
def trade_on_extremes(ret, threshold):
    mean, std = ret[1:].mean(), ret[1:].std()
    signal, pnl = np.zeros(len(ret), np.int64), np.full(len(ret), np.nan)
    for i in range(1, len(ret)):
        z = (ret[i] - mean) / std
        signal[i] = -1 if z > threshold else 1 if z < -threshold else 0
        pnl[i] = signal[i - 1] * ret[i] - 1e-5 * abs(signal[i] - signal[i - 1])
    return signal, pnl, pnl[1:].sum()


def pd_column_arithmetic(df):
    df["ret"], df["typical"], df["gk"], df["flow"] = bar_columns(*arrays(df, "close open high low volume"))
    pnl = {}
    for threshold in [0.5, 1.0, 1.5, 2.0, 2.5, 3.0]:
        df["signal"], df["pnl"], pnl[threshold] = trade_on_extremes(df["ret"].to_numpy(), threshold)
    return pnl


@njit
def garch_and_sharpe(r):
    var, loglik = r.var(), 0.0
    for t in range(1, len(r)):
        var = 1e-6 + 0.1 * r[t - 1] ** 2 + 0.85 * var
        loglik -= 0.5 * (np.log(var) + r[t] ** 2 / var)
    return loglik, r.mean() / r.std() * np.sqrt(252)


def pd_groupby_apply(df):
    rows = {ticker: garch_and_sharpe(returns.to_numpy()) for ticker, returns in df.groupby("ticker")["ret"]}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["loglik", "sharpe"])


@njit
def crossover_equity(close, fast, slow):
    cash, position, equity = 10_000.0, 0.0, np.empty(len(close))
    for i in range(len(close)):
        if fast[i] > slow[i] and position == 0:
            position = cash // close[i]
            cash -= position * close[i]
        elif fast[i] < slow[i] and position > 0:
            cash, position = cash + position * close[i], 0.0
        equity[i] = cash + position * close[i]
    return equity


def pd_iterrows_backtest(df):
    return crossover_equity(*arrays(df, "close fast slow"))


@njit
def stop_loss_trades(close, z):
    position, entry, total, equity = 0, 0.0, 0.0, np.empty(len(close))
    trades = []
    for i in range(len(close)):
        if position == 0 and abs(z[i]) > 2:
            position, entry = (-1 if z[i] > 0 else 1), close[i]
        elif position != 0:
            gain = position * (close[i] / entry - 1)
            if gain < -0.01 or position * z[i] > 0:
                trades.append((i, position, gain))
                total, position = total + gain, 0
        equity[i] = total
    return trades, equity


def pd_itertuples_backtest(df):
    return stop_loss_trades(*arrays(df, "close z"))


@njit
def trailing_stop(close, average):
    position, peak, positions = 0, 0.0, np.zeros(len(close), np.int64)
    for i in range(1, len(close)):
        if position == 0 and close[i] > average[i] and close[i - 1] <= average[i - 1]:
            position, peak = 1, close[i]
        elif position == 1:
            peak = max(peak, close[i])
            position = int(close[i] >= 0.97 * peak)
        positions[i] = position
    return positions


def pd_loc_iloc_loop(df):
    df["position"] = trailing_stop(*arrays(df, "close ma"))


def pd_rolling_apply(close, max_drawdown):
    return close.rolling(60).apply(compiled(max_drawdown), raw=True, engine="numba")


@njit
def turnover_and_bursts(trades, stamps, gap):
    turnover, burst = 0.0, np.zeros(len(trades), np.int64)
    for i in range(1, len(trades)):
        turnover += trades[i]["price"] * trades[i]["size"]
        burst[i] = burst[i - 1] + (1 if stamps[i] - stamps[i - 1] > gap else 0)
    return turnover, burst


def records_and_dates(trades, stamps, gap):
    return turnover_and_bursts(trades, stamps, gap)
