"""The Game of Life on an endless board, as a set of live cells with a generator of neighbours."""

# %%
import random
from itertools import product

random.seed(6)
soup = {(x, y) for x in range(60) for y in range(60) if random.random() < 0.35}


def neighbours(cell):
    x, y = cell
    for dx, dy in product((-1, 0, 1), repeat=2):
        if dx or dy:
            yield x + dx, y + dy


def advance(alive):
    candidates = alive | {n for cell in alive for n in neighbours(cell)}
    survivors = set()
    for cell in candidates:
        count = sum(n in alive for n in neighbours(cell))
        if count == 3 or (count == 2 and cell in alive):
            survivors.add(cell)
    return survivors


# %% graphjit
alive = set(soup)
population = []
for generation in range(70):
    alive = advance(alive)
    population.append(len(alive))
