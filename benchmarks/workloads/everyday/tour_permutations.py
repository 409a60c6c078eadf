"""The travelling salesman by brute force, over itertools.permutations."""

# %%
import math
import random
from itertools import combinations, permutations

random.seed(3)
cities = [(random.uniform(0, 100), random.uniform(0, 100)) for _ in range(10)]
distance = [[0.0] * len(cities) for _ in cities]
for i, j in combinations(range(len(cities)), 2):
    distance[i][j] = distance[j][i] = math.dist(cities[i], cities[j])


def tour_length(tour):
    return sum(distance[a][b] for a, b in zip(tour, tour[1:] + tour[:1]))


# %% graphjit
best_tour, best_length = None, math.inf
for rest in permutations(range(1, len(cities))):
    tour = (0,) + rest
    length = tour_length(tour)
    if length < best_length:
        best_tour, best_length = tour, length
