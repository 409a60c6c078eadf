"""Loops over structured arrays, dates, durations and memory maps."""

import pytest

SETUP = """
import tempfile
n, kept, total = 40, [], 0
trades = np.zeros(n, [("price", "f8"), ("size", "i8"), ("at", "M8[s]"), ("side", "U4")])
trades["price"], trades["size"], trades["side"] = rng.random(n), rng.integers(1, 50, n), "buy"
stamps = trades["at"] = np.datetime64("2020-01-01", "s") + rng.integers(1, 900, n).cumsum().astype("m8[s]")
stamps[30], gap = np.datetime64("NaT", "s"), np.timedelta64(10, "m")
disk = np.memmap(tempfile.TemporaryFile(), "f4", "w+", shape=(n, 2))
"""


@pytest.mark.parametrize(
    "statement",
    [
        "total += trades[i]['price'] * trades['size'][-i]",
        "trades[i]['size'] += 3",
        "last = trades[i - n]",
        "kept.append(stamps[i] - stamps[i - 1] > gap)",
        "kept.append(stamps[i] != trades[i]['at'])",
        "kept.append((i, stamps[i] + gap))",
        "total += (stamps[i] - stamps[0]) / np.timedelta64(1, 'h')",
        "gap += stamps[i] - stamps[i - 1]",
        "stamps[i] = stamps[i] - gap",
        "disk[i, 1] = disk[i - 1, 1] + len(disk)",
    ],
)
def test_by_index(same, statement):
    same(SETUP, f"for i in range(1, n):  # native\n    {statement}  # native")


def test_a_record_is_a_view(same):
    cell = """
    for trade, stamp in zip(trades, stamps):  # native
        trades["price"][total] = 2.5  # native
        trade["size"], total = 7, total + 1
        kept.append((trade["price"], stamp))  # native
    """
    same(SETUP, cell)


def test_past_the_end(same):
    same(SETUP, "for i in range(n + 1):  # native\n    last = trades[i]", "IndexError")


def test_a_part_of_a_memory_map_keeps_its_class(same):
    same(SETUP, "for i in range(n):\n    part = disk[i]  # python")


def test_dates_of_pandas(same):
    setup = f"{SETUP}import pandas as pd\ntimes, start = pd.Series(stamps.astype('M8[ms]')), pd.Timestamp('2020-01-02')"
    cell = """
    for t in times:  # native
        late = t - start  # native
        kept.append((t > start, t.hour, t.minute, t.weekday(), t.day, late.total_seconds(), t + late))  # native
    """
    same(setup + "\ntimes.iloc[::3] += pd.Timedelta(milliseconds=7)", cell)
