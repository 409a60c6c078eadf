"""The workloads ported to JAX, in 64-bit mode.

A port keeps its workload's algorithm and never swaps it for a library routine. Loops whose steps are
independent are vectorised, the others become `lax` loops, and slices of varying length become masks.
"""

import jax
import jax.numpy as jnp
from jax import jit, lax, vmap

jax.config.update("jax_enable_x64", True)


def repeat(times, step, state):
    return lax.fori_loop(0, times, lambda _, state: step(state), state)


def dot_before(a, b, stop):
    return jnp.where(jnp.arange(len(a)) < stop, a * b, 0).sum()


# The cells.


@jit
def binned_means(age, income):
    return lax.map(lambda k: income.mean(where=(age >= 2 * k) & (age < 2 * k + 2)), jnp.arange(50))


@jit
def _drawdown(prices):
    def step(state, price):
        level, peak, worst = state
        level = 0.99 * level + 0.01 * price
        peak = jnp.maximum(peak, level)
        return (level, peak, jnp.maximum(worst, (peak - level) / peak)), level

    return lax.scan(step, (100.0, 0.0, 0.0), prices)


def drawdown(prices):
    return _drawdown(prices)[1]  # Selected outside the jit, so that the worst drawdown is still computed.


@jit
def edit_distance(left, right):
    def row(above, letter):
        def entry(before, best):
            value = jnp.minimum(before + 1, best)
            return value, value

        best = jnp.minimum(above[1:] + 1, above[:-1] + (letter != right))
        here = jnp.append(above[0] + 1, lax.scan(entry, above[0] + 1, best)[1])
        return here, here

    top = jnp.arange(len(right) + 1)
    return jnp.vstack((top, lax.scan(row, top, left)[1]))


@jit
def escape_time(counts):
    size = len(counts)

    def point(ci, cr):
        def inside(state):
            x, y, n = state
            return (n < 100) & (x * x + y * y <= 4)

        def step(state):
            x, y, n = state
            return x * x - y * y + cr, 2 * x * y + ci, n + 1

        return lax.while_loop(inside, step, (0.0, 0.0, 0))[2]

    axis = 3 * jnp.arange(size) / size
    return lax.map(lambda ci: vmap(point, (None, 0))(ci, axis - 2), axis - 1.5)


def neighbours(f):
    return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]


@jit
def heat(u):
    return repeat(100, lambda u: u + jnp.pad(0.2 * (neighbours(u) - 4 * u[1:-1, 1:-1]), 1), u)


@jit
def life(board):
    def step(board):
        rows = board + jnp.roll(board, 1, 0) + jnp.roll(board, -1, 0)
        around = rows + jnp.roll(rows, 1, 1) + jnp.roll(rows, -1, 1) - board
        return ((around == 3) | ((board == 1) & (around == 2))).astype(jnp.uint8)

    return repeat(100, step, board)


@jit
def logistic_fit(features, target, w):
    return repeat(15_000, lambda w: w - 0.01 * ((jax.nn.sigmoid(features @ w) - target) @ features) / len(target), w)


@jit
def radius(x, y):
    return jnp.sqrt(x * x + y * y + 0.5 * x * y)


@jit
def total_energy(x, y, r, gate):
    return ((gate * x - y) ** 2 + (gate * y + x) ** 2 - 0.1 * r * gate).sum()


def mixed_libraries(x, y, ndimage):
    r = radius(x, y)
    return total_energy(x, y, r, ndimage.uniform_filter1d(r, 5))


@jit
def nearest_centre(points, centres):
    return ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2).argmin(axis=1)


@jit
def _option_prices(spot, strike, years, rate, vol):
    def cdf(z):
        return 1 / (1 + jnp.exp(-1.5976 * z - 0.070566 * z * z * z))

    d1 = (jnp.log(spot / strike) + (rate + vol**2 / 2) * years) / (vol * jnp.sqrt(years))
    return d1, spot * cdf(d1) - strike * jnp.exp(-rate * years) * cdf(d1 - vol * jnp.sqrt(years))


def option_prices(spot, strike, years, rate, vol):
    return _option_prices(spot, strike, years, rate, vol)[1]  # The cell keeps d1 too.


@jit
def oscillator(state, dt):
    def slope(s):
        return jnp.array([s[1], 0.5 * (1 - s[0] * s[0]) * s[1] - s[0]])

    def step(state, _):
        k1 = slope(state)
        k2 = slope(state + dt / 2 * k1)
        k3 = slope(state + dt / 2 * k2)
        k4 = slope(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return state, state

    return lax.scan(step, state, length=20_000)[1]


@jit
def _photo(image):
    image = image.astype(jnp.float64)
    grey = 0.299 * image[..., 0] + 0.587 * image[..., 1] + 0.114 * image[..., 2]
    return grey, jnp.clip(jnp.where(grey[..., None] > 128, image * 1.2, image * 0.8 + 10), 0, 255).astype(jnp.uint8)


def photo(image):
    return _photo(image)[1]  # The cell keeps grey too.


@jit
def row_softmax(scores):
    centred = scores - scores.mean(axis=1, keepdims=True)
    z = centred / jnp.sqrt((centred * centred).mean(axis=1, keepdims=True) + 1e-5)
    e = jnp.exp(z - z.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


# The kernels.


@jit
def acoustic_wave(pressure, previous, courant):
    def step(levels):
        now, before = levels
        centre = now[1:-1, 1:-1, 1:-1]
        laplacian = neighbours(now[:, :, 1:-1]) + now[1:-1, 1:-1, 2:] + now[1:-1, 1:-1, :-2] - 6 * centre
        return jnp.pad(2 * centre - before[1:-1, 1:-1, 1:-1] + courant[1:-1, 1:-1, 1:-1] ** 2 * laplacian, 1), now

    return repeat(40, step, (pressure, previous))[0]


@jit
def checksum(message):
    def step(crc, byte):
        crc ^= byte
        for _ in range(8):
            crc = jnp.where(crc & 1, (crc >> 1) ^ jnp.uint32(0xEDB88320), crc >> 1)
        return crc, None

    return ~lax.scan(step, jnp.uint32(0xFFFFFFFF), message)[0]


@jit
def cholesky(covariance):
    def finish_row(i, a):
        def entry(j, row):
            return row.at[j].set((row[j] - dot_before(row, a[j], j)) / a[j, j])

        row = lax.fori_loop(0, i, entry, a[i])
        return a.at[i].set(row.at[i].set(jnp.sqrt(row[i] - dot_before(row, row, i))))

    return jnp.tril(lax.fori_loop(0, len(covariance), finish_row, covariance))


@jit
def convolution_layer(images, filters, bias):
    size = filters.shape[0]
    height, width = images.shape[1] - size + 1, images.shape[2] - size + 1
    out = sum(images[:, i : i + height, j : j + width] @ filters[i, j] for i in range(size) for j in range(size))
    return jnp.maximum(out + bias, 0)


@jit
def driven_cavity(u, v, p):
    h, dt, nu = 1 / 64, 0.001, 0.02

    def ddx(f):
        return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)

    def ddy(f):
        return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)

    def advance(f, u, v):
        transport = u[1:-1, 1:-1] * ddx(f) + v[1:-1, 1:-1] * ddy(f)
        return f + jnp.pad(dt * (nu * (neighbours(f) - 4 * f[1:-1, 1:-1]) / h**2 - transport), 1)

    def step(fields):
        u, v, p = fields
        u = u.at[-1].set(1)
        u, v = advance(u, u, v), advance(v, u, v)
        divergence = (ddx(u) + ddy(v)) / dt

        def relax(p):
            p = jnp.pad((neighbours(p) - h**2 * divergence) / 4, 1)
            p = p.at[:, 0].set(p[:, 1])
            p = p.at[:, -1].set(p[:, -2])
            return p.at[0].set(p[1])

        p = repeat(30, relax, p)
        return u - jnp.pad(dt * ddx(p), 1), v - jnp.pad(dt * ddy(p), 1), p

    return repeat(150, step, (u, v, p))


@jit
def gauss_seidel(phi, charge):
    def row(above, rows):
        here, below, source = rows

        def entry(left, known):
            old, others = known
            new = old + 1.85 * (0.25 * (left + others) - old)
            return new, new

        others = above[1:-1] + below[1:-1] + here[2:] + source[1:-1]
        here = here.at[1:-1].set(lax.scan(entry, here[0], (here[1:-1], others))[1])
        return here, here

    def sweep(state):
        phi, _ = state
        inner = lax.scan(row, phi[0], (phi[1:-1], phi[2:], charge[1:-1]))[1]
        return phi.at[1:-1].set(inner), jnp.abs(inner - phi[1:-1]).max()

    return lax.while_loop(lambda state: state[1] > 1e-4, sweep, (phi, 1.0))[0]


@jit
def gram_schmidt(vectors):
    columns = jnp.arange(vectors.shape[1])

    def step(a, k):
        norm = jnp.linalg.norm(a[:, k])
        q = a[:, k] / norm
        r = jnp.where(columns > k, q @ a, 0)
        return a - jnp.outer(q, r), (q, r.at[k].set(norm))

    q, r = lax.scan(step, vectors, columns)[1]
    return q.T, r


@jit
def gravity(position, velocity, mass):
    def acceleration(position):
        dx, dy, dz = (position[:, k] - position[:, k : k + 1] for k in range(3))
        r2 = dx**2 + dy**2 + dz**2
        pull = jnp.where(r2 > 0, (r2 + 0.01) ** -1.5, 0)
        return jnp.column_stack(((dx * pull) @ mass, (dy * pull) @ mass, (dz * pull) @ mass))

    def step(state):
        position, velocity, a = state
        velocity += 0.005 * a
        position += 0.01 * velocity
        a = acceleration(position)
        return position, velocity + 0.005 * a, a

    return repeat(200, step, (position, velocity, acceleration(position)))[0]


@jit
def gray_scott(u, v):
    def laplacian(z):
        return jnp.roll(z, 1, 0) + jnp.roll(z, -1, 0) + jnp.roll(z, 1, 1) + jnp.roll(z, -1, 1) - 4 * z

    def step(fields):
        u, v = fields
        reaction = u * v * v
        return u + (0.16 * laplacian(u) - reaction + 0.035 * (1 - u)), v + (0.08 * laplacian(v) + reaction - 0.095 * v)

    return repeat(250, step, (u, v))


@jit
def great_circle(lat1, lon1, lat2, lon2):
    a = jnp.sin((lat2 - lat1) / 2) ** 2 + jnp.cos(lat1) * jnp.cos(lat2) * jnp.sin((lon2 - lon1) / 2) ** 2
    return 2 * 6371.0 * jnp.arctan2(jnp.sqrt(a), jnp.sqrt(1 - a))


@jit
def implicit_diffusion(dye):
    r = 0.8

    def forward(state, row):
        c, x = state
        pivot = 1 + 2 * r + r * c
        state = -r / pivot, (row + r * x) / pivot
        return state, state

    def backward(below, known):
        c, x = known
        x -= c * below
        return x, x

    def sweep(rhs):
        zeros = jnp.zeros_like(rhs[0])
        return lax.scan(backward, zeros, lax.scan(forward, (0.0, zeros), rhs)[1], reverse=True)[1]

    return repeat(60, lambda field: sweep(sweep(field).T).T, dye)


@jit
def julia_set(plane):
    def step(n, state):
        z, counts = state
        inside = jnp.abs(z) < 2
        return jnp.where(inside, z**2 + (-0.8 + 0.156j), z), jnp.where(inside, n, counts)

    return lax.fori_loop(0, 100, step, (plane, jnp.zeros(plane.shape, jnp.int64)))[1]


@jit
def lattice_boltzmann(f, solid, weights):
    cx, cy = (0, 1, 0, -1, 0, 1, -1, -1, 1), (0, 0, 1, 0, -1, 1, 1, -1, -1)
    opposite = 0, 3, 4, 1, 2, 7, 8, 5, 6

    def step(f):
        rho = sum(f)
        ux, uy = (sum(f[k] * c[k] for k in range(9)) / rho for c in (cx, cy))
        streamed = []
        for k in range(9):
            cu = 3 * (cx[k] * ux + cy[k] * uy)
            equilibrium = weights[k] * rho * (1 + cu + 0.5 * cu**2 - 1.5 * (ux**2 + uy**2))
            post = jnp.where(solid, f[opposite[k]], f[k] + (equilibrium - f[k]) / 0.7)
            streamed.append(jnp.roll(post, (cy[k], cx[k]), axis=(0, 1)))
        return streamed

    return jnp.stack(repeat(70, step, list(f)))


@jit
def lennard_jones(atoms):
    def on_atom(atom):
        d = atom[:, None] - atoms.T
        d -= 12.1 * jnp.rint(d / 12.1)
        r2 = d[0] ** 2 + d[1] ** 2 + d[2] ** 2
        inverse2 = jnp.where((r2 < 2.5**2) & (r2 > 0), 1 / r2, 0)
        inverse6 = inverse2**3
        return d @ (24 * inverse6 * (2 * inverse6 - 1) * inverse2), 2 * jnp.sum(inverse6 * (inverse6 - 1))

    force, energies = lax.map(on_atom, atoms)
    return force, energies.sum()


@jit
def limited_diffusion(humidity, strength):
    q = humidity
    lap = q[2:, 1:-1] + q[:-2, 1:-1] + q[1:-1, 2:] + q[1:-1, :-2] - 4 * q[1:-1, 1:-1]
    east = lap[1:, 1:-1] - lap[:-1, 1:-1]
    east = jnp.where(east * (q[2:-1, 2:-2] - q[1:-2, 2:-2]) < 0, east, 0.0)
    north = lap[1:-1, 1:] - lap[1:-1, :-1]
    north = jnp.where(north * (q[2:-2, 2:-1] - q[2:-2, 1:-2]) < 0, north, 0.0)
    return q[2:-2, 2:-2] - strength * (east[1:] - east[:-1] + north[:, 1:] - north[:, :-1])


@jit
def lu_solve(matrix, load):
    n = len(load)
    index = jnp.arange(n)

    def finish_row(i, a):
        def entry(j, row):
            return row.at[j].set((row[j] - dot_before(row, a[:, j], j)) / a[j, j])

        row = lax.fori_loop(0, i, entry, a[i])
        return a.at[i].set(jnp.where(index >= i, row - jnp.where(index < i, row, 0) @ a, row))

    a = lax.fori_loop(0, n, finish_row, matrix)
    # The entries that are not solved yet are zero, so these products need no mask.
    y = lax.fori_loop(0, n, lambda i, y: y.at[i].set(load[i] - a[i] @ y), jnp.zeros(n))
    return lax.scan(lambda x, i: (x.at[i].set((y[i] - a[i] @ x) / a[i, i]), None), jnp.zeros(n), index[::-1])[0]


@jit
def maxwell(ez, hx, hy, source):
    def step(fields, pulse):
        ez, hx, hy = fields
        hx -= jnp.pad(0.5 * (ez[:, 1:] - ez[:, :-1]), ((0, 0), (0, 1)))
        hy += jnp.pad(0.5 * (ez[1:, :] - ez[:-1, :]), ((0, 1), (0, 0)))
        ez += jnp.pad(0.5 * (hy[1:, 1:] - hy[:-1, 1:] - hx[1:, 1:] + hx[1:, :-1]), (1, 0))
        return (ez.at[150, 200].add(pulse), hx, hy), None

    return lax.scan(step, (ez, hx, hy), source)[0][0]


@jit
def morton_codes(points):
    def spread_bits(v):
        v = v & 0x3FF
        v = (v | (v << 16)) & 0x030000FF
        v = (v | (v << 8)) & 0x0300F00F
        v = (v | (v << 4)) & 0x030C30C3
        return (v | (v << 2)) & 0x09249249

    cells = (points * 1024).astype(jnp.uint32)
    return spread_bits(cells[:, 0]) | (spread_bits(cells[:, 1]) << 1) | (spread_bits(cells[:, 2]) << 2)


@jit
def newton_basins(xs, ys):
    def point(z):
        def step(state):
            z, n, _ = state
            correction = (z**3 - 1) / (3 * z**2)
            return z - correction, n + 1, jnp.abs(correction) < 1e-8

        _, n, converged = lax.while_loop(lambda state: (state[1] < 40) & ~state[2], step, (z, 0, False))
        return jnp.where(converged, n - 1, 0).astype(jnp.int32)

    return lax.map(vmap(point), xs + 1j * ys[:, None])


@jit
def page_rank(sources, targets, degree):
    n = len(degree)

    def step(rank):
        incoming = jnp.zeros(n).at[targets].add(rank[sources] / degree[sources])
        return 0.15 / n + 0.85 * (incoming + rank.sum(where=degree == 0) / n)

    return repeat(30, step, jnp.full(n, 1 / n))


@jit
def pair_histogram(galaxies):
    distance = jnp.sqrt(((galaxies[:, None] - galaxies) ** 2).sum(axis=2))
    counted = jnp.tril(distance < 0.8, -1)
    return jnp.zeros(40, jnp.int64).at[(distance / 0.8 * 40).astype(jnp.int64)].add(counted, mode="drop")


@jit
def pivoted_elimination(matrix):
    index = jnp.arange(len(matrix))

    def step(k, a):
        pivot = jnp.argmax(jnp.where(index >= k, jnp.abs(a[:, k]), -1))
        a = a.at[jnp.array([k, pivot])].set(a[jnp.array([pivot, k])])
        return a - jnp.outer(jnp.where(index > k, a[:, k] / a[k, k], 0), jnp.where(index >= k, a[k], 0))

    return jnp.log(jnp.abs(jnp.diag(lax.fori_loop(0, len(matrix) - 1, step, matrix)))).sum()


@jit
def radial_profile(frame):
    y = jnp.arange(frame.shape[0]).reshape(-1, 1) - 790.3
    x = jnp.arange(frame.shape[1]) - 811.6
    r = jnp.sqrt(x**2 + y**2).ravel()
    # jnp.histogram searches the edges. NumPy computes the bin when they are even, and so does this.
    bins = jnp.minimum(((r - r.min()) / (r.max() - r.min()) * 200).astype(jnp.int32), 199)
    return jnp.bincount(bins, frame.ravel(), length=200) / jnp.bincount(bins, length=200)


@jit
def _rank_two_update(hessian, s, y, gradient):
    hs = hessian @ s
    hessian += jnp.outer(y, y) / (y @ s) - jnp.outer(hs, hs) / (s @ hs)
    return hessian, (hessian @ gradient) @ hessian


def rank_two_update(hessian, s, y, gradient):
    return _rank_two_update(hessian, s, y, gradient)[1]  # The kernel keeps the updated matrix too.


@jit
def shock_tube(gas):
    dx, end = 1 / 2000, 0.2

    def step(state):
        q, t = state
        rho, u = q[0], q[1] / q[0]
        p = 0.4 * (q[2] - 0.5 * q[1] * u)
        speed = jnp.abs(u) + jnp.sqrt(1.4 * p / rho)
        dt = jnp.minimum(0.8 * dx / speed.max(), end - t)
        flux = jnp.stack((rho * u, rho * u**2 + p, u * (q[2] + p)))
        face = 0.5 * (flux[:, 1:] + flux[:, :-1]) - 0.5 * jnp.maximum(speed[1:], speed[:-1]) * (q[:, 1:] - q[:, :-1])
        inner = q[:, 1:-1] - dt / dx * (face[:, 1:] - face[:, :-1])
        return jnp.hstack((inner[:, :1], inner, inner[:, -1:])), t + dt

    return lax.while_loop(lambda state: state[1] < end, step, (gas, 0.0))[0]


@jit
def shortest_paths(roads):
    return lax.fori_loop(0, len(roads), lambda k, d: jnp.minimum(d, d[:, k, None] + d[k]), roads)


@jit
def sparse_rows(starts, columns, values, x):
    rows = jnp.zeros(len(values), jnp.int32).at[starts[1:-1]].add(1).cumsum()
    return jax.ops.segment_sum(values * x[columns], rows, len(starts) - 1, indices_are_sorted=True)


@jit
def template_match(image, template):
    pattern = (template - template.mean()) / template.std()

    def score(i, j):
        patch = lax.dynamic_slice(image, (i, j), template.shape)
        return jnp.mean((patch - patch.mean()) * pattern) / patch.std()

    rows, columns = (jnp.arange(n - m + 1) for n, m in zip(image.shape, template.shape, strict=True))
    return vmap(vmap(score, (None, 0)), (0, None))(rows, columns)


@jit
def triangular_solve(lower, loads):
    def step(i, x):  # The entries that are not solved yet are zero, so the product needs no mask.
        return x.at[:, i].set((loads[:, i] - x @ lower[i]) / lower[i, i])

    return lax.fori_loop(0, len(lower), step, jnp.zeros_like(loads))


@jit
def viterbi(transition, emission, observed):
    def forward(best, symbol):
        scores = best[:, None] + transition
        return scores.max(axis=0) + emission[:, symbol], scores.argmax(axis=0)

    best, came_from = lax.scan(forward, emission[:, observed[0]], observed[1:])
    first, rest = lax.scan(lambda state, origins: (origins[state], state), best.argmax(), came_from, reverse=True)
    return jnp.append(first, rest)


@jit
def masked_orbits(c):
    def step(number, state):
        z, age = state
        inside = abs(z) < 2.0
        return jnp.where(inside, z * z + c, z), jnp.where(inside, number, age)

    return lax.fori_loop(0, 150, step, (jnp.zeros_like(c), jnp.zeros(c.shape, int)))[1]


@jit
def dwindling_orbits(c):
    def step(number, state):
        z, when = state
        z = jnp.where(when == 0, z * z + c, z)
        return z, jnp.where((when == 0) & (abs(z) > 2.0), number + 1, when)

    return lax.fori_loop(0, 200, step, (c, jnp.zeros(len(c), int)))[1]


@jit
def charged_beads(place, charge):
    def step(place):
        x, y = place[:, 0:1], place[:, 1:2]
        dx, dy = x.T - x, y.T - y
        weight = dx**2 + dy**2
        weight = jnp.where(weight > 0, (weight + 0.05) ** -1.5, 0)
        return place + 0.001 * (-jnp.hstack(((dx * weight) @ charge, (dy * weight) @ charge)) - place)

    return repeat(1500, step, place)


@jit
def soil_columns(heat, conductance):
    def down(state, layer):
        (upper, rest, above), (warmth, below) = state, layer
        scale = 1 / (1 + above + below + above * upper)
        upper, rest = -below * scale, (warmth + above * rest) * scale
        return (upper, rest, below), (upper, rest)

    def up(lower, layer):
        return (layer[1] - layer[0] * lower,) * 2

    def step(heat):
        return lax.scan(up, zero, lax.scan(down, (zero,) * 3, (heat, layers))[1], reverse=True)[1]

    layers, zero = jnp.moveaxis(conductance, 2, 0), jnp.zeros(heat.shape[:2])
    return jnp.moveaxis(repeat(20, step, jnp.moveaxis(heat, 2, 0)), 0, 2)


@jit
def column_filter(signal):
    def step(last_two, column):
        new = 0.25 * column + 0.9 * last_two[0] - 0.15 * last_two[1]
        return (new, last_two[0]), new

    def sweep(columns):
        return jnp.concatenate([columns[:2], lax.scan(step, (columns[1], columns[0]), columns[2:])[1]])[::-1]

    return repeat(30, sweep, signal.T).T


@jit
def butterfly_transform(signals):
    def transform(y):
        size, pair, done = len(y), jnp.array([[1, 1], [1, -1]], complex), 1
        while done < size:
            left = size // (2 * done)
            turns = jnp.repeat(jnp.exp(-1j * jnp.pi * jnp.arange(done) / done), left)
            halves = y.reshape(done, 2, left).transpose(1, 0, 2).reshape(2, -1)
            y, done = (pair @ halves.at[1].multiply(turns)).reshape(size), 2 * done
        return y

    return vmap(transform)(signals)


@jit
def haar_pyramid(images):
    def energies(image):
        found = []
        for _ in range(5):
            tiles = image.reshape(len(image) // 2, 2, -1, 2).transpose(1, 3, 0, 2)
            coarse = (tiles[0, 0] + tiles[0, 1] + tiles[1, 0] + tiles[1, 1]) / 4
            found.append(((image - jnp.repeat(jnp.repeat(coarse, 2, axis=0), 2, axis=1)) ** 2).sum())
            image = coarse
        return jnp.stack(found)

    return lax.map(energies, images)


@jit
def digit_network(digits, first, second, dense):
    x = digits
    for filters in first, second:
        side = x.shape[1] - 2
        x = sum(x[:, i : i + side, j : j + side] @ filters[i, j] for i in range(3) for j in range(3))
        x = jnp.maximum(x, 0).reshape(len(x), side // 2, 2, side // 2, 2, -1).max(axis=(2, 4))
    return jax.nn.softmax(x.reshape(len(x), -1) @ dense)


@jit
def attention_heads(queries, keys, values):
    def attend(sample):
        q, k, v = (each.reshape(48, 8, 16).transpose(1, 0, 2) for each in sample)
        return (jax.nn.softmax(q @ k.transpose(0, 2, 1) / 4) @ v).transpose(1, 0, 2).reshape(48, 128)

    return lax.map(attend, (queries, keys, values))


@jit
def kalman_track(seen, move, look):
    def step(belief, point):
        state, spread = move @ belief[0], move @ belief[1] @ move.T + 0.01 * jnp.eye(4)
        gain = spread @ look.T @ jnp.linalg.inv(look @ spread @ look.T + 0.5 * jnp.eye(2))
        state += gain @ (point - look @ state)
        return (state, spread - gain @ look @ spread), state

    return lax.scan(step, (jnp.zeros(4), jnp.eye(4)), seen)[1]


@jit
def matrix_balancing(table):
    def step(state):
        table = state[0] / state[0].sum(axis=1, keepdims=True)
        table /= table.sum(axis=0)
        return table, (table @ jnp.linspace(0, 1, table.shape[1])).max()

    return repeat(20, step, (table, 0.0))


@jit
def lagged_products(frames):
    return jnp.stack([(frames[:, lag:] * frames[:, : 80 - lag]).sum(axis=1) for lag in range(24)], axis=1)


@jit
def triangle_updates(factors):
    def step(out, column):
        return out + 0.5 * column[:, None] * column, None

    return jnp.tril(lax.scan(step, jnp.zeros((len(factors),) * 2), factors.T)[0])


@jit
def element_stiffness(shapes, material):
    blocks = shapes.transpose(0, 2, 1) @ material @ shapes
    places = 6 * (jnp.arange(len(shapes)) // 20)[:, None] + jnp.arange(12)
    return jnp.zeros((6 * len(shapes) // 20 + 12,) * 2).at[places[:, :, None], places[:, None]].add(blocks)


@jit
def window_statistics(recording, edges):
    def describe(left, right):
        peak = jnp.argmax(jnp.abs(jnp.fft.rfft(left - left.mean())))
        return peak, jnp.corrcoef(left, right)[0, 1], jnp.histogram(left * right, edges)[0]

    peaks, likeness, counts = vmap(describe)(*recording.reshape(2, -1, 128))
    return peaks, likeness, counts.sum(axis=0).astype(int)
