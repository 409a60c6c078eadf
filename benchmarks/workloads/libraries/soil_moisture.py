"""A bucket model of soil moisture over a zip of columns."""

# %%
import numpy as np
import pandas as pd

rng = np.random.default_rng(7)
n = 600_000
weather = pd.DataFrame({"rain": rng.exponential(4, n) * (rng.random(n) < 0.3), "temp": rng.normal(12, 8, n)})

# %% graphjit
snow, soil, runoff = 0.0, 80.0, []
for rain, temp in zip(weather["rain"], weather["temp"]):
    if temp < 0:
        snow += rain
        water = 0.0
    else:
        melt = min(snow, 2.5 * temp)
        snow -= melt
        water = rain + melt
    soil = max(soil + water - 0.12 * max(temp, 0) * soil / 150, 0)
    runoff.append(max(soil - 150, 0))
    soil = min(soil, 150)
weather["runoff"] = runoff
