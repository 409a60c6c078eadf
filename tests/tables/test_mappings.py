"""`apply` and `map` with one of the user's functions."""

import pytest

SETUP = """
import pandas as pd
df = pd.DataFrame({"a": rng.random(40), "k": rng.integers(0, 9, 40)}, index=rng.permutation(40))
wide, kept = df.assign(side=["buy", "sell"] * 20), []
wide.attrs["unit"] = "m"
def signed(row):
    return row.a if row["side"] == "buy" else -row.k
def scaled(row, by):
    return signed(row) * by + row.name
def haversine(row):
    x, y = map(math.radians, [row.a, row.k])
    return math.sin(x) * math.cos(y)
"""


@pytest.mark.parametrize(
    "call",
    [
        "wide.apply(signed, axis=1)",
        "wide.apply(scaled, axis='columns', args=(3,))",
        "df.apply(haversine, axis=1)",
        "df.apply(lambda row: row.k > 3, axis=1)",
        "df.apply(lambda row: (row.k, 1), axis=1)",
        "wide.a.apply(lambda x: 0 if x < 0.5 else x)",
        "wide.k.map(lambda k: 'high' if k > 4 else None)",
    ],
)
def test_native(same, call):
    trace = same(SETUP, f"made = {call}")
    assert [unit.is_loop for unit in trace.units.values()] == [True]


def test_rows_that_become_a_frame(same):
    same(SETUP, "made = wide.apply(lambda row: pd.Series({'p': row.a, 'q': row.side}), axis=1)")


def test_an_error_names_the_function(same):
    same(SETUP, "made = df.k.apply(lambda k: 1 // (k - 8))", "ZeroDivisionError")


def test_a_function_that_keeps_its_row_sees_pandas_reuse_it(same):
    trace = same(SETUP, "made = df.apply(lambda row: kept.append(row), axis=1)\nassert kept[0] is kept[1]")
    assert not trace.units
