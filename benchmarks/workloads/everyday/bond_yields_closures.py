"""Bond yields and durations, by a bisection that takes a closure and *args."""

# %%
import random
from functools import partial

random.seed(9)
bonds = [
    {"coupon": random.choice([1.5, 2.0, 3.25, 4.5]), "years": random.randint(2, 30), "price": random.uniform(80, 115)}
    for _ in range(2500)
]


def make_pricer(coupon, years, face=100, freq=2, **ignored):
    flows = [(k / freq, coupon / freq) for k in range(1, years * freq + 1)]
    flows.append((years, face))

    def price(y):
        return sum(cash / (1 + y / freq) ** (freq * t) for t, cash in flows)

    return price


def bisection(f, lo, hi, *args, tol=1e-10):
    while hi - lo > tol:
        mid = (lo + hi) / 2
        if f(mid, *args) > 0:
            lo = mid
        else:
            hi = mid
    return (lo + hi) / 2


def derivative(f, x, h):
    return (f(x + h) - f(x - h)) / (2 * h)


slope = partial(derivative, h=1e-5)

# %% graphjit
yields, durations = [], []
for bond in bonds:
    pricer = make_pricer(**bond)
    ytm = bisection(lambda y, target: pricer(y) - target, -0.1, 0.5, bond["price"])
    yields.append(ytm)
    durations.append(-slope(pricer, ytm) / bond["price"])
