"""A seeded share of the sweep of primitives through transforms and files."""

import collections

import numpy as np
import pytest
import transform_sweep as sweep


@pytest.mark.parametrize("way", range(len(sweep.WAYS)), ids=list(sweep.WAYS))
def test_each_gives_numpys_value_or_refuses(way, monkeypatch):
    monkeypatch.setattr(sweep, "_jax", lambda: None)  # It takes seconds to import.
    outcomes = [sweep.check(0, len(sweep.WAYS) * case + way) for case in range(way, len(sweep.CASES), 3)]
    assert [description for outcome, description in outcomes if outcome == "wrong"] == []
    assert collections.Counter(outcome for outcome, _ in outcomes)["same"] > len(outcomes) / 2


@pytest.mark.parametrize(
    "found", [np.float32([1, np.nan]), np.float32([1.001, np.inf]), np.float64([1, np.inf]), np.float32([[1, np.inf]])]
)
def test_the_comparison_notices(found):
    with pytest.raises(sweep.Wrong):
        sweep.compare(found, np.float32([1, np.inf]))
