"""Sessions in a click log, through itertuples, with a column of timestamps."""

# %%
import numpy as np
import pandas as pd

rng = np.random.default_rng(6)
n = 100_000
clicks = pd.DataFrame(
    {
        "user": np.sort(rng.integers(0, 3000, n)),
        "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.exponential(900, n).cumsum().round(), unit="s"),
    }
)

# %% graphjit
sessions, session = [], 0
last_user, last_time = None, None
for click in clicks.itertuples(index=False):
    if click.user != last_user or (click.time - last_time).total_seconds() > 1800:
        session += 1
    sessions.append(session)
    last_user, last_time = click.user, click.time
clicks["session"] = sessions
