"""A 0/1 knapsack over named tuples, as a recursion with a memo dict."""

# %%
import random
from collections import namedtuple

Item = namedtuple("Item", ["name", "weight", "value"])
random.seed(11)
items = [Item(f"item{i}", random.randint(5, 80), random.randint(10, 500)) for i in range(250)]
capacity = 1900


def best_value(i, room, memo):
    if i == len(items) or room == 0:
        return 0
    if (i, room) in memo:
        return memo[(i, room)]
    item = items[i]
    result = best_value(i + 1, room, memo)
    if item.weight <= room:
        result = max(result, item.value + best_value(i + 1, room - item.weight, memo))
    memo[(i, room)] = result
    return result


# %% graphjit
memo = {}
total = best_value(0, capacity, memo)
packed, room = [], capacity
for i, item in enumerate(items):
    if best_value(i, room, memo) != best_value(i + 1, room, memo):
        packed.append(item.name)
        room -= item.weight
