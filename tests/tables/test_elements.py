"""Reading and assigning single elements of a DataFrame or a Series."""

import pytest

SETUP = """
import pandas as pd
n = 40
df = pd.DataFrame({"a": rng.random(n), "k": rng.integers(0, 9, n), "side": ["buy", "sell"] * 20}, index=%s)
numbers, s, name, kept = df[["a", "k"]].copy(), df["a"].copy(), "k", []
"""
INDEXES = [
    "None",
    "np.arange(n) + 5",
    "np.arange(n) ** 2",
    "rng.permutation(n)",
    "[f'r{k}' for k in range(n)]",
    "pd.date_range('2021', periods=n)",
]


@pytest.mark.parametrize("index", INDEXES)
def test_by_label(same, index):
    where = "numpy [no-kernel]" if "** 2" in index or "date_range" in index else "native"  # NumPy searches those.
    cell = f"""
    for key in df.index:  # native
        kept.append((df.loc[key, "a"], df.at[key, name], df["side"][key], s[key], df.a.loc[key]))  # {where}
        df.loc[key, "a"] = len(kept)  # {where}
        df.at[key, "k"] += 2.0  # {where}
        s[key] = -s.at[key]  # {where}
    """
    same(SETUP % index, cell)


def test_by_position(same):
    cell = """
    for i in range(1, len(df)):  # native
        kept.append((df["a"].iloc[i - 1], df.iat[-i, 1], df.k.values[i], df.index[i], df.shape[0]))  # native
        kept.append((numbers.iloc[i]["k"], df.iloc[i]["k"]))  # native
        df.iloc[i, 0] = s.iloc[i] = i / 2  # native
    """
    same(SETUP % "rng.permutation(n)", cell)


@pytest.mark.parametrize("held", ["df['a']", "df.copy(deep=False)", "df.iloc[5:]"])
def test_a_write_reaches_other_objects_only_if_it_does_in_pandas(same, held):
    same(f"{SETUP % None}held = {held}", "for i in range(n):  # native\n    df.loc[i, 'a'] = i  # native")


def test_a_column_that_a_call_takes_is_not_written_to_afterwards(same):
    cell = """
    for i in range(n):  # native
        df.iat[i, 0] = -1.0  # native
        if i == 25:
            kept.append(df.get("a"))
    """
    same(SETUP % None, cell)


@pytest.mark.parametrize(
    ("statement", "raises"),
    [
        ("kept.append(df.loc[i - 1 if i > 30 else i, 'a'] + df.loc[i + 1, 'a'])", "KeyError"),
        ("kept.append(s[35 - i])", "KeyError"),
        ("kept.append(s.iloc[i + 1])", "IndexError"),
        ("numbers.loc[i + 3, 'a'] = 1.0", None),
    ],
)
def test_a_missing_element(same, statement, raises):
    same(SETUP % None, f"for i in range(n):  # native\n    {statement}", raises)


def test_a_number_that_does_not_fit_is_left_to_pandas(same):
    cell = """
    for i in range(n):  # native
        try:
            df.loc[i, "k"] = 0.5 if i == 33 else 4.0
        except TypeError:
            kept.append(i)
    """
    same(SETUP % None, cell)


@pytest.mark.parametrize(
    "change",
    ["df.index = np.arange(n) // 2", "df = type('Own', (pd.DataFrame,), {})(df)", "df['a'] = df.a.astype('Float64')"],
)
def test_what_stays_with_pandas(same, change):
    same(SETUP % None + change, "for i in range(20):\n    kept.append(df.loc[i, 'a'])  # python")


def test_a_chained_assignment_stays_with_pandas(same):
    same(SETUP % None, "for i in range(n):\n    df['a'][i] = 1.0  # python")
