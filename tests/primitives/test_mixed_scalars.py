"""An operator on scalars of two types is not always that on their common type: NumPy may call the ufunc instead."""

import pytest


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("float", "np.int8"),
        ("float", "np.int64"),
        ("np.int64", "float"),
        ("np.int64", "np.float32"),
        ("np.float32", "np.uint64"),
        ("np.int64", "np.uint64"),
        ("np.float32", "np.float64"),
        ("np.float64", "int"),
    ],
)
def test_powers(same, left, right):
    same(
        "bases, exponents = rng.uniform(1, 120, 400), [0.5, 2.0, 1.0, 0.0, *rng.uniform(0, 12, 396).tolist()]",
        f"""
        out = np.zeros(400)
        for i in range(400):  # native
            out[i] = {left}(bases[i]) ** {right}(exponents[i])  # native
        """,
    )


@pytest.mark.parametrize("kind", ["complex", "np.complex64"])
def test_real_times_complex_keeps_the_sign_of_a_part_that_underflows(same, kind):
    same(
        """
        xs = np.array([0.0, -0.0, 2.5, 1e-308, -1e-308])
        zs = np.array([complex(a, b) for a in (1e-38, -1e-38, 0, 3) for b in (1e-38, -1e-38, 0.0, -0.0)])
        """,
        f"""
        out = np.zeros((5, 16), complex)
        for i in range(5):
            for j in range(16):
                out[i, j] = xs[i] * {kind}(zs[j])
        for j in range(16):  # native
            z = xs[2] * {kind}(zs[j])  # native
        """,
    )
