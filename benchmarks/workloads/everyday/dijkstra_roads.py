"""Dijkstra's shortest paths on a random road network, with heapq and a defaultdict of edges."""

# %%
import heapq
import random
from collections import defaultdict

random.seed(7)
n_towns = 20_000
roads = defaultdict(list)
for town in range(n_towns):
    for _ in range(3):
        other = (town + random.randint(1, 200)) % n_towns
        km = round(random.uniform(1, 50), 1)
        roads[town].append((other, km))
        roads[other].append((town, km))


def dijkstra(graph, source):
    dist = {source: 0.0}
    visited = set()
    heap = [(0.0, source)]
    while heap:
        d, node = heapq.heappop(heap)
        if node in visited:
            continue
        visited.add(node)
        for neighbour, weight in graph[node]:
            if d + weight < dist.get(neighbour, float("inf")):
                dist[neighbour] = d + weight
                heapq.heappush(heap, (d + weight, neighbour))
    return dist


# %% graphjit
mean_distance = {}
for depot in range(0, n_towns, 2500):
    dist = dijkstra(roads, depot)
    mean_distance[depot] = sum(dist.values()) / len(dist)
best_depot = min(mean_distance, key=mean_distance.get)
