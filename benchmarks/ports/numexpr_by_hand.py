"""The workloads whose time goes into element-wise work on large arrays, with that work given to numexpr.

numexpr reads an expression's names from the calling function, so some variables look unused.
"""

import numpy as np
from numexpr import evaluate


def acoustic_wave(pressure, previous, courant):
    now, before, after = pressure, previous, np.zeros_like(pressure)
    inner = np.s_[1:-1, 1:-1, 1:-1]
    for _ in range(40):
        centre, old, c = now[inner], before[inner], courant[inner]
        up, down = now[2:, 1:-1, 1:-1], now[:-2, 1:-1, 1:-1]
        north, south = now[1:-1, 2:, 1:-1], now[1:-1, :-2, 1:-1]
        east, west = now[1:-1, 1:-1, 2:], now[1:-1, 1:-1, :-2]
        evaluate("2 * centre - old + c**2 * (up + down + north + south + east + west - 6 * centre)", out=after[inner])
        before, now, after = now, after, before
    return now


def binned_means(age, income):
    means = np.zeros(50)
    for k in range(50):
        means[k] = income[evaluate("(age >= 2 * k) & (age < 2 * k + 2)")].mean()
    return means


def gray_scott(u, v):
    def rolled(z):
        return np.roll(z, 1, axis=0), np.roll(z, -1, axis=0), np.roll(z, 1, axis=1), np.roll(z, -1, axis=1)

    du, dv, feed, loss = np.float32([0.16, 0.08, 0.035, 0.095])  # Literals would make the arithmetic float64.
    for _ in range(250):
        reaction = evaluate("u * v * v")
        a, b, c, d = rolled(u)
        evaluate("u + (du * (a + b + c + d - 4 * u) - reaction + feed * (1 - u))", out=u)
        a, b, c, d = rolled(v)
        evaluate("v + (dv * (a + b + c + d - 4 * v) + reaction - loss * v)", out=v)
    return u, v


def great_circle(lat1, lon1, lat2, lon2):
    a = evaluate("sin((lat2 - lat1) / 2) ** 2 + cos(lat1) * cos(lat2) * sin((lon2 - lon1) / 2) ** 2")
    return evaluate("2 * 6371.0 * arctan2(sqrt(a), sqrt(1 - a))")


def heat(u):
    for _ in range(100):
        here, down, up, right, left = u[1:-1, 1:-1], u[2:, 1:-1], u[:-2, 1:-1], u[1:-1, 2:], u[1:-1, :-2]
        here[...] = evaluate("here + 0.2 * (down + up + right + left - 4 * here)")
    return u


def julia_set(plane):
    z, c, counts = plane, -0.8 + 0.156j, np.zeros(plane.shape, dtype=np.int64)
    for n in range(100):
        inside = evaluate("real(z) ** 2 + imag(z) ** 2 < 4")
        evaluate("where(inside, n, counts)", out=counts)
        evaluate("where(inside, z * z + c, z)", out=z)
    return counts


def limited_diffusion(humidity, strength):
    def limited(ahead, behind, q_ahead, q_behind):
        return evaluate("where((ahead - behind) * (q_ahead - q_behind) < 0, ahead - behind, 0.0)")

    q = humidity
    a, b, c, d, here = q[2:, 1:-1], q[:-2, 1:-1], q[1:-1, 2:], q[1:-1, :-2], q[1:-1, 1:-1]
    lap = evaluate("a + b + c + d - 4 * here")
    east = limited(lap[1:, 1:-1], lap[:-1, 1:-1], q[2:-1, 2:-2], q[1:-2, 2:-2])
    north = limited(lap[1:-1, 1:], lap[1:-1, :-1], q[2:-2, 2:-1], q[2:-2, 1:-2])
    a, b, c, d, here = east[1:], east[:-1], north[:, 1:], north[:, :-1], q[2:-2, 2:-2]
    return evaluate("here - strength * (a - b + c - d)")


def maxwell(ez, hx, hy, source):
    def add_difference(field, a, b):
        evaluate("field + 0.5 * (a - b)", out=field)

    for pulse in source:
        add_difference(hx[:, :-1], ez[:, :-1], ez[:, 1:])
        add_difference(hy[:-1, :], ez[1:, :], ez[:-1, :])
        field, a, b, c, d = ez[1:, 1:], hy[1:, 1:], hy[:-1, 1:], hx[1:, 1:], hx[1:, :-1]
        evaluate("field + 0.5 * (a - b - c + d)", out=field)
        ez[150, 200] += pulse
    return ez


def mixed_libraries(x, y, ndimage):
    r = evaluate("sqrt(x * x + y * y + 0.5 * x * y)")
    gate = ndimage.uniform_filter1d(r, 5)
    return evaluate("(gate * x - y) ** 2 + (gate * y + x) ** 2 - 0.1 * r * gate").sum()


def nearest_centre(points, centres):
    p, c = points[:, None, :], centres[None, :, :]
    return evaluate("sum((p - c) ** 2, axis=2)").argmin(axis=1)


def option_prices(spot, strike, years, rate, vol):
    d1 = evaluate("(log(spot / strike) + (rate + vol**2 / 2) * years) / (vol * sqrt(years))")
    d2 = evaluate("d1 - vol * sqrt(years)")
    return evaluate(
        "spot / (1 + exp(-1.5976 * d1 - 0.070566 * d1**3))"
        " - strike * exp(-rate * years) / (1 + exp(-1.5976 * d2 - 0.070566 * d2**3))"
    )


def photo(image):
    red, green, blue = np.moveaxis(image, 2, 0)
    grey = evaluate("0.299 * red + 0.587 * green + 0.114 * blue")[..., None]
    scaled = evaluate("where(grey > 128, image * 1.2, image * 0.8 + 10)")
    return np.clip(scaled, 0, 255, out=scaled).astype(np.uint8)


def rank_two_update(hessian, s, y, gradient):
    hs = hessian @ s
    y_column, hs_column, ys, shs = y[:, None], hs[:, None], y @ s, s @ hs
    evaluate("hessian + (y_column * y / ys - hs_column * hs / shs)", out=hessian)
    return hessian.T @ (hessian @ gradient)


def row_softmax(scores):
    mean = scores.mean(axis=1, keepdims=True)
    spread = np.sqrt(evaluate("(scores - mean) ** 2").mean(axis=1, keepdims=True) + 1e-5)
    top = scores.max(axis=1, keepdims=True)
    e = evaluate("exp((scores - top) / spread)")
    total = e.sum(axis=1, keepdims=True)
    return evaluate("e / total", out=e)
