"""The odds of poker hands, by dealing with random.sample and counting ranks with a Counter."""

# %%
import itertools
import random
from collections import Counter

RANKS = "23456789TJQKA"
deck = [rank + suit for rank, suit in itertools.product(RANKS, "shdc")]


def classify(hand):
    values = sorted(RANKS.index(card[0]) for card in hand)
    shape = sorted(Counter(values).values(), reverse=True)
    flush = len({card[1] for card in hand}) == 1
    straight = shape[0] == 1 and (values[-1] - values[0] == 4 or values == [0, 1, 2, 3, 12])
    if straight and flush:
        return "straight flush"
    elif shape == [4, 1]:
        return "four of a kind"
    elif shape == [3, 2]:
        return "full house"
    elif flush:
        return "flush"
    elif straight:
        return "straight"
    elif shape[0] == 3:
        return "three of a kind"
    elif shape == [2, 2, 1]:
        return "two pair"
    elif shape[0] == 2:
        return "pair"
    return "high card"


# %% graphjit
random.seed(2024)
n_deals = 60_000
tally = Counter()
for _ in range(n_deals):
    tally[classify(random.sample(deck, 5))] += 1
odds = {kind: count / n_deals for kind, count in tally.most_common()}
