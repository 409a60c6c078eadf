"""Alarms in a structured array of readings, with their durations."""

# %%
import numpy as np

rng = np.random.default_rng(9)
n = 200_000
log = np.zeros(n, dtype=[("time", "datetime64[s]"), ("sensor", "i8"), ("value", "f8")])
log["time"] = np.datetime64("2024-01-01T00:00:00") + rng.integers(1, 20, n).cumsum().astype("timedelta64[s]")
log["sensor"], log["value"] = rng.integers(0, 8, n), rng.normal(70, 6, n)

# %% graphjit
alarms, started, minutes = 0, None, 0.0
for reading in log:
    if reading["sensor"] != 3:
        continue
    if started is None and reading["value"] > 78:
        alarms, started = alarms + 1, reading["time"]
    elif started is not None and reading["value"] < 70:
        minutes += (reading["time"] - started) / np.timedelta64(1, "m")
        started = None
