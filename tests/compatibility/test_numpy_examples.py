import random

from numpy_examples import check, docstrings


def test_a_sample_of_numpys_docstrings_gives_the_same():
    found = docstrings()
    assert len(found) > 500
    outcomes = {name: check(found[name]) for name in random.Random(0).sample(sorted(found), 20)}
    assert {name: fault for name, (_, fault) in outcomes.items() if fault} == {}
    assert sum(outcome.startswith("same") for outcome, _ in outcomes.values()) >= 15
    assert sum(outcome.endswith("native code") for outcome, _ in outcomes.values()) >= 4
