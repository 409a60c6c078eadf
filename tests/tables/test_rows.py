"""Loops over the rows and the values of pandas' objects."""

import subprocess
import sys

import pandas
import pytest

from graphmagic.tables import columns, opening

SETUP = """
import pandas as pd
n = 40
df = pd.DataFrame({"a": rng.random(n), "k": rng.integers(0, 9, n)}, index=%s)
wide = df.assign(on=df.a > 0.5, side=["buy", "sell"] * 20, t=pd.date_range("2020-01-01", periods=n, freq="7h"))
total, kept, best = 0, [], None
"""
INDEXES = ["None", "rng.permutation(n)", "[f'r{k}' for k in range(n)]", "pd.date_range('2021', periods=n, tz='UTC')"]


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("frame", ["df", "wide", "df[['a', 'k']].astype(float)"])
def test_iterrows_upcasts_as_pandas_does_and_leaves_its_row(same, frame, index):
    cell = f"""
    for label, row in {frame}.iterrows():  # native
        total += row["k"] * row.a  # native
        kept.append((label, row.name, row["k"]))  # native
        if best is None or row["a"] > best["a"]:  # native
            best = row  # native
    """
    same(SETUP % index, cell)


@pytest.mark.parametrize("index", INDEXES)
def test_itertuples(same, index):
    cell = """
    for row in wide.itertuples():  # native
        if row.side == "buy" and row.on and row.t.hour < 12:  # native
            kept.append((row.Index, row[1], row.t, row))  # native
    for a, k in df.itertuples(index=False, name=None):  # native
        total += a * k  # native
    """
    same(SETUP % index, cell)


@pytest.mark.parametrize(
    "loop",
    [
        "for x, y in zip(df.a, df['k']):  # native\n    kept.append(x * y)  # native",
        "for i, (_, row) in enumerate(df.iterrows(), 1):  # native\n    total += i * row.a  # native",
        "for side in wide['side']:  # native\n    total += len(side)  # native",
        "for p in (1, 2):\n    for _, row in df.iterrows():  # native\n        total += p * row.a  # native",
    ],
)
def test_other_spellings(same, loop):
    same(SETUP % None, loop)


@pytest.mark.parametrize("made", ["[row.a * 2 for row in df.itertuples()]", "sum(x * x for x in df['k'])"])
def test_a_comprehension(same, made):
    assert [unit.is_loop for unit in same(SETUP % None, f"made = {made}").units.values()] == [True]


@pytest.mark.parametrize("rows", ["_, row in df.iterrows()", "row in df.itertuples()"])
def test_two_variables_hold_one_row(same, rows):
    same(SETUP % None, f"for {rows}:  # native\n    best = row\nassert best is row")


def test_a_row_that_is_changed_or_kept_is_the_real_one(same):
    cell = """
    for i, row in df.iterrows():  # native
        if i % 15 == 14:
            row["a"] = -1.0
            kept.append(row)
        total += row["a"]  # native
    """
    same(SETUP % None, cell)


@pytest.mark.parametrize("frame", ["df", "df[['a']].copy()"])
@pytest.mark.parametrize("rows", ["_, row in frame.iterrows()", "row in frame.itertuples()"])
def test_writes_to_the_frame_show_in_rows_as_they_do_in_pandas(same, frame, rows):
    cell = f"""
    for {rows}:  # native
        total += 1
        frame.iat[total - 1, 0] = 0.0
        frame.iat[total % n, 0] = 7.0
        kept.append(row.a)  # native
    """
    same(f"{SETUP % None}frame = {frame}", cell)


def test_a_loop_keeps_no_column_alive_that_would_make_a_write_copy(same):
    cell = """
    for x, k in zip(df["a"], df.k):  # native
        total += 1
        df.iat[total % n, 0] = 7.0  # native
        kept.append(x)  # native
    """
    same(SETUP % None + "del wide", cell)


def test_dates_that_are_written_show_from_the_next_chunk_on(same):
    setup = f"""
    import pandas as pd
    edge, kept = {columns.DATES_AT_ONCE}, []
    df = pd.DataFrame({{"t": pd.date_range("2020", periods=edge + 9, freq="s")}})
    """
    cell = """
    for i, t in df.itertuples():
        if i in (edge - 3, edge + 2):
            df.iloc[i + 1 :, 0] += pd.Timedelta(days=1)
        if i > edge - 5:
            kept.append(t)
    """
    assert same(setup, cell).units


def test_a_row_without_a_number_is_left_to_pandas(same):
    """It would be a row of dates, with NaT for the NaN."""
    setup = f"{SETUP % None}wide = wide[['a', 't']].copy()\nwide.iloc[30, 0] = np.nan"
    same(setup, "for _, row in wide.iterrows():  # python\n    kept.append(row['a'])")


def test_an_error_in_the_middle_leaves_that_row(same):
    same(SETUP % None, "for i, row in wide.iterrows():  # native\n    total += 1 / (i - 30)", "ZeroDivisionError")


def test_an_unknown_pandas_costs_only_speed(same, monkeypatch):
    monkeypatch.setattr(opening, "_gives_the_same_rows", lambda: False)
    same(SETUP % None, "for _, row in df.iterrows():  # python\n    total += row['a']")


def test_the_self_test_notices_other_rows(monkeypatch):
    assert opening._gives_the_same_rows.__wrapped__()
    usual = pandas.DataFrame.iterrows
    monkeypatch.setattr(pandas.DataFrame, "iterrows", lambda frame: usual(frame.astype(object)))
    assert not opening._gives_the_same_rows.__wrapped__()


def test_importing_graphmagic_imports_neither_pandas_nor_scipy():
    code = "import sys, graphmagic, graphmagic.executor.cells; print(sorted({'pandas', 'scipy'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-I", "-c", code], text=True) == "[]\n"
