"""Elo ratings from a table of matches, through iterrows, with the teams as text."""

# %%
import numpy as np
import pandas as pd

rng = np.random.default_rng(1)
n = 15_000
teams = [f"team {k}" for k in range(40)]
matches = pd.DataFrame(
    {
        "home": rng.choice(teams[:20], n),
        "away": rng.choice(teams[20:], n),
        "home_goals": rng.poisson(1.5, n),
        "away_goals": rng.poisson(1.1, n),
    }
)

# %% graphjit
ratings = {team: 1500.0 for team in teams}
history = []
for _, match in matches.iterrows():
    home, away = match["home"], match["away"]
    expected = 1 / (1 + 10 ** ((ratings[away] - ratings[home] - 60) / 400))
    if match["home_goals"] > match["away_goals"]:
        score = 1
    elif match["home_goals"] == match["away_goals"]:
        score = 0.5
    else:
        score = 0
    change = 20 * (score - expected)
    ratings[home] += change
    ratings[away] -= change
    history.append(expected)
matches["expected"] = history
