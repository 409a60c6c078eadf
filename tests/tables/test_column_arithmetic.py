"""Arithmetic on Series that share an index."""

import pytest

SETUP = """
import pandas as pd
df = pd.DataFrame({"a": rng.random(50) + 1, "b": rng.random(50), "k": rng.integers(1, 9, 50)}, index=np.arange(50) // 2)
df.loc[3, "b"] = np.nan
s, level = df["a"], 1.5
"""


@pytest.mark.parametrize(
    "formula",
    [
        "(df.a + df['b']) / 3 - df.k",
        "2 * s * s",
        "np.log(s / s.shift(1))",
        "df.k.diff(-2).abs() * np.float64(2)",
        "(s - level).clip(0, 0.25)",
        "(s > level) & ~(df.b <= 0.5)",
        "np.where(s > level, -1, np.where(df.b > 0.5, df.k, 0))",
        "np.maximum(s ** 2, 2) * (df.k > 3)",
    ],
)
def test_fused(same, formula):
    where = "numpy [no-kernel]" if "shift" in formula or "diff" in formula else "native"  # NumPy joins the NaNs on.
    same(SETUP, f"made = {formula}  # {where}")
    assert same(SETUP, f"df['new'] = {formula}").units


def test_a_fault_warns_as_it_does_in_pandas(same):
    assert same(SETUP, "silent = s * 2 / (df.k - df.k)\nloud = np.log(s - level)").units


@pytest.mark.parametrize(
    ("change", "formula"),
    [
        ("df.index = range(50)\nother = df.b.iloc[::-1]", "df.a * 2 + other"),
        ("", "df.k // (df.k - 1) % 3"),
        ("df.attrs['unit'] = 'm'", "df.a * 2 + 1"),
        ("df = df.astype('Float64')", "df.a * 2 + 1"),
    ],
)
def test_what_stays_with_pandas(same, change, formula):
    same(SETUP + change, f"made = {formula}  # python")


def test_an_index_that_stops_being_shared(same):
    cell = """
    def blend(x, y):
        return x * 2 + y
    df.index = range(50)
    kept = [blend(df.a, df.b), blend(df.a, df.b.set_axis(range(1, 51)))]
    """
    assert same(SETUP, cell).units
