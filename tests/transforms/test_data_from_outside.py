"""A fallback that nothing differentiated or mapped flows into."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import graphmagic as gm


def test_columns_are_read_again_on_each_call():
    df = pd.DataFrame({"x": [1.0, 2, 3], "y": [2.0, 4, 7]})

    def loss(p):
        total = np.sum((df["y"].to_numpy() - p * df.x.values) ** 2) / len(df)
        for i in range(3):
            total += p * df["x"].values[i]
        return total + p * stats.zscore(np.asarray(df["y"]) * 2)[0]

    for _ in range(2):
        assert gm.grad(loss)(1.0) == pytest.approx((loss(1.001) - loss(0.999)) / 0.002)
        assert gm.vmap(lambda p: p * df["x"].values)(np.ones(2)).tolist() == [df["x"].tolist()] * 2
        df["x"] = df["x"] * 3


def test_a_draw_is_made_once_for_each_call():
    ours, theirs = (np.random.default_rng(0) for _ in range(2))
    slope = gm.grad(lambda p: p * ours.normal() + p * ours.normal(size=2).sum())
    for _ in range(3):
        assert slope(1.0) == pytest.approx(theirs.normal(size=3).sum())


def test_what_could_not_run_first_is_refused():
    df, random, log = pd.DataFrame({"x": [1.0, 2]}), np.random.default_rng(0), [1.0]

    def in_a_loop(p):
        for _ in range(3):
            p = p * random.normal()
        return p

    for function in in_a_loop, lambda p: (df["x"] * p).sum(), lambda p: stats.norm.cdf(p), lambda p: p * log.pop():
        with pytest.raises(gm.TransformError, match="falls back"):
            gm.grad(function)(1.0)
    with pytest.raises(gm.TransformError, match="falls back"):
        gm.vmap(lambda p: p * random.normal())(np.ones(2))
    with pytest.raises(gm.TransformError, match="KeyError: 'z'"):
        gm.grad(lambda p: p * df["z"].values)(1.0)
    assert log == [1.0]
