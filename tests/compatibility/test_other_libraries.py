"""Notebooks that mix NumPy with other libraries. Lines marked `# native` must be, and `result` is compared exactly."""

import textwrap

import pytest
from parity import PLAIN, SEPARATOR, compare

SETUP = f"{PLAIN}import numpy as np\nrng = np.random.default_rng(0)\n"

NOTEBOOKS = {
    "pandas": """
        import pandas as pd
        frame = pd.DataFrame({"group": rng.integers(0, 4, 500), "price": rng.lognormal(size=500)})
        frame.loc[::50, "price"] = np.nan
        # %%
        frame["scaled"] = np.log(frame.price) * 2 + 1
        price = frame["price"].fillna(1.0).to_numpy()
        returns = np.log(price[1:] / price[:-1]) * 100  # native
        average = np.zeros(len(returns))
        for i in range(1, len(returns)):
            average[i] = 0.9 * average[i - 1] + 0.1 * returns[i]  # native
        frame["average"] = np.append(0, average)
        total = 0
        for key, group in frame.groupby("group"):
            total += group["average"].to_numpy().std() * key
        def above(limit):
            for i in range(3):
                limit *= 1.1  # native
            return frame.query("price > @limit").index.to_numpy()
        result = frame.to_numpy(), above(1.0), total
        print(frame.describe(), type(np.sqrt(frame.price) + 1))
    """,
    "scipy": """
        from scipy import integrate, optimize, signal, sparse, special
        t = np.linspace(0, 4, 200)
        # %%
        data = 2 * np.exp(-0.7 * t) + 0.05 * np.sin(40 * t)  # native
        def model(t, height, rate):
            return height * np.exp(-rate * t)
        fit, covariance = optimize.curve_fit(model, t, data)
        residual = (data - model(t, fit[0], fit[1])) ** 2  # native
        smooth = signal.savgol_filter(residual * 2 + 1, 11, 2) * special.erf(t) + 1
        path = integrate.solve_ivp(lambda time, y: -y * fit[1], (0, 1), [1.0]).y
        matrix, x = sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(200, 200)).tocsr(), data.copy()
        for step in range(5):
            change = matrix @ x
            x = x + 0.1 * change * np.cos(t)  # native
        result = fit, smooth, path, x, (matrix * 2 + matrix).toarray()
    """,
    "matplotlib": """
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure
        x = np.linspace(-2, 2, 40)
        # %%
        figure = Figure(figsize=(1, 1))
        axes = figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
        height = np.exp(-x[:, None] ** 2 - x**2) * np.cos(3 * x)  # native
        axes.imshow(height, extent=(-2, 2, -2, 2))
        for k in range(1, 3):
            y = np.sin(k * x) / k + 0.1 * x  # native
            axes.plot(x, y * 2 - 1)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        result = np.array(canvas.buffer_rgba())
    """,
    "sklearn": """
        from sklearn.decomposition import PCA
        from sklearn.linear_model import Ridge
        features = np.asfortranarray(rng.normal(size=(200, 12)))
        # %%
        target = np.tanh(features[:, 0] * 2) + features[:, 1] ** 2  # native
        scaled = (features - features.mean(axis=0)) / features.std(axis=0)
        reduced = PCA(3).fit_transform(scaled)
        errors = []
        for alpha in (0.1, 1.0):
            predicted = Ridge(alpha).fit(reduced, target).predict(reduced)
            error = np.sqrt(np.mean((predicted - target) ** 2))  # native
            errors.append(error)
        result = errors, reduced
    """,
    "xarray": """
        import xarray as xr
        field = xr.DataArray(rng.normal(size=(12, 20)), dims=("time", "lat"), coords={"lat": np.linspace(-80, 80, 20)})
        # %%
        latitude = field.lat.values
        weights = np.cos(latitude * np.pi / 180) ** 2  # native
        anomaly = np.exp(field - field.mean("time")) * weights + 1
        for i in range(2):
            anomaly += anomaly.T.sum("lat") * i
        result = anomaly.values, anomaly.dims, type(np.sqrt(abs(anomaly))).__name__
    """,
    "dask": """
        import dask.array as da
        from dask.callbacks import Callback
        source, computations = rng.normal(size=400), []
        # %%
        with Callback(start=lambda graph: computations.append(1)):
            scaled = np.tanh(source) * 2 + source * source  # native
            lazy = da.from_array(scaled, chunks=100)
            for i in range(3):
                lazy = np.sin(lazy) * 0.5 + np.where(lazy > 0, lazy, i)
            spread = np.sqrt(np.mean((lazy - lazy.mean()) ** 2))
            assert isinstance(spread, da.Array) and not computations
            result = spread.compute(scheduler="synchronous")
            assert computations == [1]
    """,
    "numpy.ma": """
        readings = np.ma.masked_less(rng.normal(size=30), -1)
        # %%
        for i in range(2):
            readings = np.sqrt(readings * readings + i) - readings.mean()
            plain = readings.filled(0)
            result = plain * plain + np.exp(plain)  # native
    """,
}


@pytest.mark.parametrize("library", NOTEBOOKS)
def test_a_notebook_gives_the_same_and_its_numpy_is_compiled(library):
    pytest.importorskip(library)
    code = textwrap.dedent(NOTEBOOKS[library])
    verdict = compare(SETUP + code, ["auto", "O2"])
    assert SEPARATOR in code
    assert verdict.fault is None
    assert not verdict.exceptions
    assert {line.strip() for line in code.splitlines() if line.endswith("# native")} <= verdict.native_lines
