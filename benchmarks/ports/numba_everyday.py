"""Everyday cells as their authors would rewrite them for Numba: the same algorithm on arrays and numbers, on one core.

Converting the cell's Python objects to arrays is part of a rewrite, and is timed.
"""

import heapq
import math
import random
import zlib

import numpy as np
from numba import njit, objmode


def codes(text):
    return np.frombuffer(text.encode(), np.uint8)


# The cells in workloads/everyday/.


@njit
def shortest_distances(starts, targets, lengths, source):
    dist = np.full(len(starts) - 1, np.inf)
    dist[source] = 0.0
    heap = [(0.0, source)]
    while heap:
        d, node = heapq.heappop(heap)
        if d > dist[node]:
            continue
        for edge in range(starts[node], starts[node + 1]):
            if d + lengths[edge] < dist[targets[edge]]:
                dist[targets[edge]] = d + lengths[edge]
                heapq.heappush(heap, (d + lengths[edge], targets[edge]))
    return dist


def dijkstra_roads(roads, n_towns):
    starts = np.cumsum([0, *(len(roads[town]) for town in range(n_towns))])
    targets = np.array([other for town in range(n_towns) for other, _ in roads[town]])
    lengths = np.array([km for town in range(n_towns) for _, km in roads[town]])
    means = {depot: shortest_distances(starts, targets, lengths, depot).mean() for depot in range(0, n_towns, 2500)}
    return min(means, key=means.get)


@njit
def place_queens(row, board, taken, solutions):
    n = len(board)
    if row == n:
        solutions.append(board.copy())
        return
    for col in range(n):
        if not (taken[0, col] or taken[1, row - col + n] or taken[2, row + col]):
            taken[0, col] = taken[1, row - col + n] = taken[2, row + col] = True
            board[row] = col
            place_queens(row + 1, board, taken, solutions)
            taken[0, col] = taken[1, row - col + n] = taken[2, row + col] = False


@njit
def solve_queens(n):
    board = np.zeros(n, np.int64)
    solutions = [board for _ in range(0)]
    place_queens(0, board, np.zeros((3, 2 * n), np.bool_), solutions)
    return solutions


def queens_backtracking():
    return {n: len(solve_queens(n)) for n in range(4, 12)}, [board for board in solve_queens(11) if board[0] == 0]


@njit
def best_value(i, room, weights, values, memo):
    if i == len(weights) or room == 0:
        return 0
    if memo[i, room] < 0:
        result = best_value(i + 1, room, weights, values, memo)
        if weights[i] <= room:
            result = max(result, values[i] + best_value(i + 1, room - weights[i], weights, values, memo))
        memo[i, room] = result
    return memo[i, room]


def knapsack_memo(items, capacity):
    weights, values = np.array([item.weight for item in items]), np.array([item.value for item in items])
    tables = weights, values, np.full((len(items), capacity + 1), -1)
    total, packed, room = best_value(0, capacity, *tables), [], capacity
    for i, item in enumerate(items):
        if best_value(i, room, *tables) != best_value(i + 1, room, *tables):
            packed.append(item.name)
            room -= item.weight
    return total, packed


@njit
def hand_rank(hand):
    counts = np.zeros(13, np.int64)
    flush, low, high, matches = True, 12, 0, 0
    for card in hand:
        matches += counts[card // 4]  # Pairs of equal rank, whose number tells the hand's shape.
        counts[card // 4] += 1
        flush &= card % 4 == hand[0] % 4
        low, high = min(low, card // 4), max(high, card // 4)
    if matches:
        return (0, 1, 2, 3, 6, 0, 7)[matches]
    straight = high - low == 4 or (high == 12 and counts[:4].sum() == 4)
    return 8 if straight and flush else 5 if flush else 4 if straight else 0


@njit
def poker_hands():
    random.seed(2024)
    deck, tally = np.arange(52), np.zeros(9, np.int64)
    for _ in range(60_000):
        for i in range(5):
            j = random.randrange(i, 52)
            deck[i], deck[j] = deck[j], deck[i]
        tally[hand_rank(deck[:5])] += 1
    return tally / 60_000


@njit
def next_permutation(items):
    i = j = len(items) - 1
    while i > 0 and items[i - 1] > items[i]:
        i -= 1
    if i == 0:
        return False
    while items[j] < items[i - 1]:
        j -= 1
    items[i - 1], items[j] = items[j], items[i - 1]
    for k in range((len(items) - i) // 2):
        items[i + k], items[-1 - k] = items[-1 - k], items[i + k]
    return True


@njit
def shortest_tour(distance):
    tour = np.arange(len(distance))
    best_tour, best_length = tour.copy(), np.inf
    while True:
        length = 0.0
        for i in range(len(tour)):
            length += distance[tour[i - 1], tour[i]]
        if length < best_length:
            best_tour, best_length = tour.copy(), length
        if not next_permutation(tour[1:]):
            return best_tour, best_length


def tour_permutations(distance):
    return shortest_tour(np.array(distance))


@njit
def orbit(mass, pos, vel, G, dt):
    energy = []
    for step in range(15_000):
        for i in range(len(mass)):
            acc = 0j
            for j in range(len(mass)):
                if j != i:
                    r = pos[j] - pos[i]
                    acc += r * (G * mass[j] / math.sqrt(r.real**2 + r.imag**2) ** 3)
            vel[i] += acc * dt
        for i in range(len(mass)):
            pos[i] += vel[i] * dt
        if step % 100 == 0:
            energy.append((0.5 * mass * np.abs(vel) ** 2).sum())
    return energy


def planets_vectors(planets, G):
    mass, radius = np.array(list(planets.values())).T
    return orbit(np.r_[1.0, mass], np.r_[0j, radius], np.r_[0j, 1j * np.sqrt(G / radius)], G, 0.001)


@njit
def service_level(free_agents, until, arrival_rate, mean_duration):
    events, calls, answered, prompt = [(0.0, 0)], [(0.0, 0.0) for _ in range(0)], 0, 0
    while events:
        now, is_hang_up = heapq.heappop(events)
        if is_hang_up:
            free_agents += 1
        else:
            calls.append((now, random.expovariate(1 / mean_duration)))
            if now < until:
                heapq.heappush(events, (now + random.expovariate(arrival_rate), 0))
        while free_agents and answered < len(calls):
            arrived, duration = calls[answered]
            answered, free_agents, prompt = answered + 1, free_agents - 1, prompt + (now - arrived < 0.5)
            heapq.heappush(events, (now + duration, 1))
    return prompt / answered


@njit
def call_centre_queue():
    random.seed(5)
    return [service_level(n_agents, 25_000, 2.0, 4.0) for n_agents in range(9, 13)]


@njit
def decrypted_chi_squared(text, key, percent):
    counts = np.zeros(26)
    for i in range(len(text)):
        counts[(text[i] - key[i % len(key)]) % 26] += 1
    total = 0.0
    for letter in range(26):
        expected = len(text) * percent[letter] / 100
        total += (counts[letter] - expected) ** 2 / expected
    return total


@njit
def best_key(text, length, percent):
    key, letters = np.zeros(length, np.int64), np.arange(26)
    for offset in range(length):
        column = text[offset::length].copy()
        key[offset] = np.array([decrypted_chi_squared(column, letters[k : k + 1], percent) for k in range(26)]).argmin()
    return key


def vigenere_crack(secret, english):
    text, percent = codes(secret).astype(np.int64) - ord("a"), np.array(list(english.values()))
    keys = [best_key(text, length, percent) for length in range(1, 13)]
    return min((decrypted_chi_squared(text, key, percent), "".join(chr(k + ord("a")) for k in key)) for key in keys)


@njit
def populations(cells):
    alive, population = set([(cell[0], cell[1]) for cell in cells]), []
    for _ in range(70):
        candidates = set([(x + dx, y + dy) for x, y in alive for dx in range(-1, 2) for dy in range(-1, 2)])
        survivors = set()
        for x, y in candidates:
            count = 0
            for dx in range(-1, 2):
                for dy in range(-1, 2):
                    count += (dx != 0 or dy != 0) and (x + dx, y + dy) in alive
            if count == 3 or (count == 2 and (x, y) in alive):
                survivors.add((x, y))
        alive = survivors
        population.append(len(alive))
    return population


def life_sparse_set(soup):
    return populations(np.array(list(soup)))


@njit
def backtest(prices, lookback):
    ordered, entry, trades = np.sort(prices[:lookback]), -1, []
    for t in range(lookback, len(prices)):
        price, i = prices[t], np.searchsorted(ordered, prices[t - lookback])
        while i + 1 < lookback and ordered[i + 1] < price:
            ordered[i], i = ordered[i + 1], i + 1
        while i > 0 and ordered[i - 1] > price:
            ordered[i], i = ordered[i - 1], i - 1
        ordered[i] = price
        if entry < 0 and price < ordered[int(0.1 * lookback)]:
            entry = t
        elif entry >= 0 and price > ordered[lookback // 2]:
            trades.append((entry, t, price - prices[entry]))
            entry = -1
    return trades


def rolling_median_signal(prices):
    prices = np.array(prices)
    return max((sum(pnl for _, _, pnl in backtest(prices, lookback)), lookback) for lookback in (20, 50, 100, 200))


@njit
def bond_price(y, coupon, years):
    total = 0.0
    for k in range(1, 2 * years + 1):
        total += coupon / 2 / (1 + y / 2) ** k
    return total + 100 / (1 + y / 2) ** (2 * years)


@njit
def yield_and_duration(coupon, years, price):
    lo, hi = -0.1, 0.5
    while hi - lo > 1e-10:
        mid = (lo + hi) / 2
        lo, hi = (mid, hi) if bond_price(mid, coupon, years) > price else (lo, mid)
    y = (lo + hi) / 2
    return y, (bond_price(y - 1e-5, coupon, years) - bond_price(y + 1e-5, coupon, years)) / 2e-5 / price


def bond_yields_closures(bonds):
    return [yield_and_duration(bond["coupon"], bond["years"], bond["price"]) for bond in bonds]


@njit
def gridworld_q_learning(alpha, gamma, epsilon, n_episodes):
    np.random.seed(1)
    moves, Q, returns = ((-1, 0), (1, 0), (0, -1), (0, 1)), np.zeros((4, 12, 4)), []
    for _ in range(n_episodes):
        r, c, total = 3, 0, 0
        while r != 3 or c != 11:
            action = np.random.randint(4) if np.random.random() < epsilon else np.argmax(Q[r, c])
            nr, nc, reward = min(max(r + moves[action][0], 0), 3), min(max(c + moves[action][1], 0), 11), -1
            if nr == 3 and 0 < nc < 11:
                nc, reward = 0, -100
            Q[r, c, action] += alpha * (reward + gamma * Q[nr, nc].max() - Q[r, c, action])
            r, c, total = nr, nc, total + reward
        returns.append(total)
    return returns


@njit
def log_posterior(theta, x, y):
    slope, intercept, sigma = theta
    if sigma <= 0:
        return -np.inf
    return -(len(x) + 1) * np.log(sigma) - np.sum((y - (slope * x + intercept)) ** 2) / (2 * sigma**2)


@njit
def sample_chain(rng, x, y, n_samples):
    theta, chain = np.array([1.0, 0.0, 1.0]), np.empty((n_samples, 3))
    current = log_posterior(theta, x, y)
    for i in range(n_samples):
        proposal = theta + rng.normal(0.0, 0.08, 3)
        proposed = log_posterior(proposal, x, y)
        if np.log(rng.random()) < proposed - current:
            theta, current = proposal, proposed
        for k in range(3):
            chain[i, k] = theta[k]
    return chain


def metropolis_regression(x, y, n_samples):
    return sample_chain(np.random.default_rng(21), x, y, n_samples)[5000:].mean(axis=0)


@njit
def simulate_ruin(rng, lines, capital, premium, n_months, n_runs):
    ruin_months, paid = [], np.zeros(len(lines))
    for _ in range(n_runs):
        surplus = capital
        for month in range(1, n_months + 1):
            surplus += premium
            for line in range(len(lines)):
                for _ in range(rng.poisson(lines[line, 0])):
                    claim = rng.lognormal(lines[line, 1], lines[line, 2])
                    paid[line] += claim
                    surplus -= claim
            if surplus < 0:
                ruin_months.append(month)
                break
    return len(ruin_months) / n_runs, ruin_months, paid


def insurer_ruin(lines, capital, premium, n_months, n_runs):
    return simulate_ruin(np.random.default_rng(99), np.array(list(lines.values())), capital, premium, n_months, n_runs)


# The loops in workloads/micro/.


@njit
def lorenz_step(x, y, z):
    mx, my, mz = x + 0.005 * 10.0 * (y - x), y + 0.005 * (x * (28.0 - z) - y), z + 0.005 * (x * y - 2.5 * z)
    return x + 0.01 * 10.0 * (my - mx), y + 0.01 * (mx * (28.0 - mz) - my), z + 0.01 * (mx * my - 2.5 * mz)


@njit
def function_loop(steps):
    x, y, z = 1.0, 1.0, 1.0
    for _ in range(steps):
        x, y, z = lorenz_step(x, y, z)
    return x, y, z, 0


@njit
def next_checksum(checksum):
    with objmode(updated="int64"):
        updated = zlib.crc32(b"step", checksum)
    return updated


@njit
def function_loop_with_call(steps):
    x, y, z, checksum = 1.0, 1.0, 1.0, 0
    for _ in range(steps):
        x, y, z = lorenz_step(x, y, z)
        checksum = next_checksum(checksum)
    return x, y, z, checksum


@njit
def damped_walk(rng, steps):
    x = 0.0
    for _ in range(steps):
        x = 0.99 * x + 0.1 * rng.normal()
    return x


def normal_draws(steps):
    return damped_walk(np.random.default_rng(0), steps)


# Cells that the project does not hold, which are measured by naming their folder.


@njit
def agents_dataclass():
    random.seed(0)
    n, susceptible, infected, recovered = 700, 0, 1, 2
    x, y = np.array([random.random() for _ in range(n)]), np.array([random.random() for _ in range(n)])
    state, days, curve = np.zeros(n, np.int64), np.zeros(n, np.int64), []
    state[:5] = infected
    for _ in range(80):
        for a in range(n):
            x[a], y[a] = (x[a] + random.gauss(0, 0.02)) % 1, (y[a] + random.gauss(0, 0.02)) % 1
        for a in np.flatnonzero(state == infected):
            for b in range(n):
                if state[b] == susceptible and math.hypot(x[a] - x[b], y[a] - y[b]) < 0.02 and random.random() < 0.3:
                    state[b] = infected
            days[a] += 1
            if days[a] > 14:
                state[a] = recovered
        curve.append((state == infected).sum())
    return curve


@njit
def farthest_cell(walls):
    dist, queue, head = np.full(walls.shape, -1), [(0, 0)], 0
    dist[0, 0] = 0
    while head < len(queue):
        r, c = queue[head]
        head += 1
        for nr, nc in ((r, c + 1), (r + 1, c), (r, c - 1), (r - 1, c)):
            if 0 <= nr < walls.shape[0] and 0 <= nc < walls.shape[1] and not walls[nr, nc] and dist[nr, nc] < 0:
                dist[nr, nc] = dist[r, c] + 1
                queue.append((nr, nc))
    return dist.max()


def bfs_deque(grid):
    return farthest_cell(np.array(grid))


@njit
def class_simulation_scalar():
    x, v, t, dt, history = 0.2, 0.0, 0.0, 1e-3, [(0.0, 0.0) for _ in range(0)]
    for i in range(1_200_000):
        v += (-math.sin(x) - 0.2 * v + 1.2 * math.cos(2 / 3 * t)) * dt
        x += v * dt
        t += dt
        if i % 1000 == 0:
            history.append((t, x))
    return history


@njit
def collatz(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@njit
def is_prime(n):
    for d in range(2, int(math.sqrt(n)) + 1):
        if n % d == 0:
            return False
    return n >= 2


@njit
def comprehension_of_calls():
    return [collatz(n) for n in range(1, 50_000)], [n for n in range(150_000) if is_prime(n)]


@njit
def gillespie(rng, beta, gamma, N):
    healthy, sick, t = N - 20, 20, 0.0
    times, infected = [t], [sick]
    while sick > 0:
        infect, recover = beta * healthy * sick / N, gamma * sick
        t += rng.exponential(1 / (infect + recover))
        healthy, sick = (healthy - 1, sick + 1) if rng.random() < infect / (infect + recover) else (healthy, sick - 1)
        times.append(t)
        infected.append(sick)
    return times, infected


def gillespie_params_dict(rates, N):
    return gillespie(np.random.default_rng(3), rates["beta"], rates["gamma"], N)


@njit
def ising_np_random():
    np.random.seed(0)
    n, mags = 32, []
    spins = 2 * np.random.randint(0, 2, (n, n)) - 1
    for _ in range(80):
        for _ in range(n * n):
            a, b = np.random.randint(0, n), np.random.randint(0, n)
            cost = 2 * spins[a, b] * (spins[(a + 1) % n, b] + spins[a, (b + 1) % n] + spins[a - 1, b] + spins[a, b - 1])
            if cost < 0 or np.random.rand() < np.exp(-cost * 0.44):
                spins[a, b] *= -1
        mags.append(spins.mean())
    return mags


@njit
def count_kmers(bases, k):
    counts, kmer, gc = np.zeros(4**k, np.int64), 0, 0
    for i, base in enumerate(bases):
        kmer = (kmer << 2 | base >> 1 & 3) & (4**k - 1)  # These two bits tell A, C, G and T apart.
        counts[kmer] += i >= k - 1
        gc += base == ord("G") or base == ord("C")
    return counts, gc


def kmer_counts(genome):
    counts, gc = count_kmers(codes(genome), 6)
    return np.argsort(-counts)[:5], gc


@njit
def heston_price(rng, n_paths, n_steps, dt, kappa, theta, xi, rho, r):
    S, v = np.full(n_paths, 100.0), np.full(n_paths, 0.04)
    for _ in range(n_steps):
        for p in range(n_paths):
            z1, spread = rng.standard_normal(), math.sqrt(v[p] * dt)
            z2 = rho * z1 + math.sqrt(1 - rho**2) * rng.standard_normal()
            S[p] *= math.exp((r - 0.5 * v[p]) * dt + spread * z1)
            v[p] = max(v[p] + kappa * (theta - v[p]) * dt + xi * spread * z2, 0.0)
    return np.maximum(S - 100, 0).mean()


def mc_heston_vector(n_paths, n_steps, dt, params):
    return heston_price(np.random.default_rng(1), n_paths, n_steps, dt, **params)


@njit
def barrier_price(rng, S0, K, B, r, sigma, dt, n_steps, n_paths):
    total = 0.0
    for _ in range(n_paths):
        S = float(S0)
        for _ in range(n_steps):
            S *= math.exp((r - 0.5 * sigma**2) * dt + sigma * math.sqrt(dt) * rng.normal())
            if S < B:
                break
        else:
            total += max(S - K, 0.0)
    return math.exp(-r * dt * n_steps) * total / n_paths


def mc_rng_normal(S0, K, B, r, sigma, dt, n_steps, n_paths):
    return barrier_price(np.random.default_rng(42), S0, K, B, r, sigma, dt, n_steps, n_paths)


@njit
def fold(i, j, bases, memo):
    if j - i < 4:
        return 0
    if memo[i, j] < 0:
        best = fold(i, j - 1, bases, memo)
        for k in range(i, j - 3):
            if bases[k] + bases[j] == 3:
                best = max(best, fold(i, k - 1, bases, memo) + fold(k + 1, j - 1, bases, memo) + 1)
        memo[i, j] = best
    return memo[i, j]


def memoised_recursion(rna):
    return fold(0, len(rna) - 1, np.array(["ACGU".index(base) for base in rna]), np.full((len(rna), len(rna)), -1))


@njit
def global_alignment(a, b):
    F = np.empty((len(a) + 1, len(b) + 1), np.int64)
    F[:, 0], F[0] = -2 * np.arange(len(a) + 1), -2 * np.arange(len(b) + 1)
    for i in range(len(a)):
        for j in range(len(b)):
            F[i + 1, j + 1] = max(F[i, j] + (1 if a[i] == b[j] else -1), F[i, j + 1] - 2, F[i + 1, j] - 2)
    return F[-1, -1]


def needleman_wunsch_lists(a, b):
    return global_alignment(codes(a), codes(b))


@njit
def pendulum(y, g, L):
    return np.array([y[1], -g / L * np.sin(y[0])])


@njit
def swing(h, g, L):
    t, y, path = 0.0, np.array([1.0, 0.0]), []
    while t < 30:
        k1 = pendulum(y, g, L)
        k2 = pendulum(y + h / 2 * k1, g, L)
        k3 = pendulum(y + h / 2 * k2, g, L)
        k4 = pendulum(y + h * k3, g, L)
        t, y = t + h, y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path.append((y[0], y[1]))
    return np.array(path)


def rk4_args_append():
    return swing(1e-3, 9.81, 1.0)


@njit
def sieve_list():
    n = 4_000_000
    is_candidate = np.ones(n + 1, np.bool_)
    is_candidate[:2] = False
    for i in range(2, int(n**0.5) + 1):
        if is_candidate[i]:
            is_candidate[i * i :: i] = False
    return np.flatnonzero(is_candidate)


@njit
def local_alignment(a, b):
    H = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    for i in range(len(a)):
        for j in range(len(b)):
            H[i + 1, j + 1] = max(0, H[i, j] + (2 if a[i] == b[j] else -1), H[i, j + 1] - 2, H[i + 1, j] - 2)
    return H.max()


def smith_waterman_strings(a, b):
    return local_alignment(codes(a), codes(b))


@njit
def sum_generator(n):
    random.seed(0)
    basel, area, hits = 0.0, 0.0, 0
    for k in range(1, n):
        basel += 1 / k**2
    for i in range(n):
        area += math.exp(-((i / n) ** 2))
    for _ in range(n):
        hits += random.random() ** 2 + random.random() ** 2 < 1
    return basel, area / n, 4 * hits / n
