"""Functions of a vector `x` and a number `t`, whose control flow and mutation depend on both."""

import math

import numpy as np

PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


@program
def nested_branches(x, t):
    if t > 0:
        y = x * t if x[0] > 0 else np.sin(x)
    elif x.sum() > 0 and t > -1:
        y = x * x
    else:
        y = x / t
    return (y * x).sum()


@program
def guarded_root(x, t):
    return math.sqrt(t) * x[0] if t > 0 else math.log(-t) + x[1]


@program
def early_returns(x, t):
    if t > 1:
        return x[0] * t
    if t > 0:
        x = x * 2
        if x[1] > 0:
            return x[1] ** 2
    return x.prod()


@program
def data_dependent_while(x, t):
    while (x * x).sum() < 30:
        x = x * (1.3 + t * t) + np.cos(x) * 0.1
    return x.sum()


@program
def starts_from_int_zero(x, t):
    total = 0
    for i in range(len(x)):
        total += x[i] ** 2 * t
    return total


@program
def starts_from_scalar_zero(x, t):
    total = 0.0
    for k in range(2 + int(abs(t) * 2)):
        total = total * t + np.sin(x * k)
    return np.sum(total * x)


@program
def break_continue_else(x, t):
    total = 1.0
    for value in x:
        if value < -1:
            continue
        if value > 1.2:
            break
        total = total * t + value
    else:
        total = total * total
    return total


@program
def returns_from_nested_loops(x, t):
    total = t
    for i in range(3):
        j = 0
        while True:
            total = total + np.tanh(x[i] * x[j])
            if total > 2:
                return total * t
            j += 1
            if j > i:
                break
    return total * total


@program
def else_breaks_the_outer_loop(x, t):
    for a in x:
        for b in x:
            if a * b < -0.5:
                break
        else:
            t = t * a
            break
        t = t + a * a
    return t


@program
def enumerate_zip_reversed(x, t):
    total = 0.0
    for k, (a, b) in enumerate(zip(x, reversed(x[1:])), 1):  # noqa: B905
        total += k * a * b
    for i in reversed(range(0, 3, 2)):
        total = total * t + x[i]
    for i in range(2, -1, -1):
        total = np.sin(total) + x[i]
    return total


@program
def over_a_grid(x, t):
    for i, j in np.ndindex(len(x), 2):
        t = np.sin(t) + x[i] * (j + 1)
    return t


@program
def over_a_tuple(x, t):
    for each in (x, x[:2] * t, x[1:]):
        if each[0] > 1:
            break
        t = t + each.sum() * t
    pair = (t, x[0] * t, 2.0)
    return pair[int(x[1] > 0) - 2]


@program
def walrus_in_the_test(x, t):
    while (t := t * 1.5 + x[0] ** 2 + 3) < 20:
        x = x + 0.1 * t
    return t + x[1]


@program
def extremes(x, t):
    best = 0
    for value in x:
        best = max(best, value * t)
    return best + min(t, 1)


def power(base, n):
    return 1.0 if n <= 0 else base * power(base, n - 1)


def halves(x, t):
    if abs(t) < 0.3:
        return x * t, t
    a, s = halves(np.sin(x), t / 2)
    b, u = halves(x + s, t / 3)
    return a * b + x, s + u


@program
def recursion(x, t):
    return power(x[0] * t, int(abs(x[1]) * 3))


@program
def tree_recursion(x, t):
    a, s = halves(x, t)
    return a.sum() * s


def ping(t, x):
    return x if t < 0 else pong(t - 0.7, x * t)


def pong(t, x):
    return ping(t - 0.1, np.cos(x))


@program
def mutual_recursion(x, t):
    return ping(t, x).sum()


@program
def fills_an_array(x, t):
    out = np.zeros(4)
    out.fill(t)
    for i in range(3):
        if x[i] > -1:
            out[i + 1] = out[i] * x[i]
        out[0] += x[i]
    return (out * out).sum()


@program
def writes_through_views(x, t):
    grid = np.outer(x, x)
    row, flat, same = grid[1], grid.reshape(-1), grid
    row *= t
    grid.T[0, 1:] = x[:2]
    flat[8] = row[0] * t
    for line in same:
        line[1] += line[0] * t
    return (grid * flat[::-1].reshape(3, 3)).sum() + row[1]


@program
def keeps_the_old_value(x, t):
    a = x * t
    before, view = a.copy(), a[1:]
    doubled = view * 2
    a[1:] = a[:-1]
    a[a > 0.5] = 0.5
    a[np.array([0, 2])] += t
    return (before * a).sum() + (view * doubled).sum()


def scale(a, factor):
    if factor < 0:
        return
    a *= factor


@program
def callee_mutates(x, t):
    a = x + 1
    scale(a, t)
    scale(a[1:], x[0])
    return (a * a).sum()


@program
def swaps_buffers(x, t):
    old, new = x.copy(), np.zeros_like(x)
    for _ in range(1 + int(abs(t) * 2)):
        new[1:] = old[1:] + t * np.sin(old[:-1])
        new[0] = old[2]
        old, new = new, old
    return (old * new).sum()


@program
def grows(x, t):
    for _ in range(3):
        x = np.concatenate((x * t, np.sin(x[-2:])))
    return (x * x).sum()


@program
def reuses_a_name_for_another_rank(x, t):
    if t > 0:
        scratch = np.outer(x, x)
        result = scratch.sum()
    else:
        scratch = x * t
        result = scratch.max()
    return result * t


@program
def returns_before_an_array_exists(x, t):
    for i in range(2):
        if x[i] * t > 0:
            if t > 0:
                return t * x[2]
            x = x * t
        wide = np.sin(x)
    return wide.sum()


@program
def checks_its_input(x, t):
    assert t < 100
    if x[0] > 100:
        raise ValueError("too large")
    return x[0] * t * t
