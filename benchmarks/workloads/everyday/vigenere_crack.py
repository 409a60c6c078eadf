"""Breaking a Vigenere cipher by letter frequencies, with ord, chr and string slices."""

# %%
import random
from itertools import cycle

ALPHABET = "abcdefghijklmnopqrstuvwxyz"
PERCENT = "8.2 1.5 2.8 4.3 12.7 2.2 2 6.1 7 .15 .77 4 2.4 6.7 7.5 1.9 .1 6 6.3 9.1 2.8 1 2.4 .15 2 .07"
english = dict(zip(ALPHABET, map(float, PERCENT.split())))


def vigenere(text, key, sign=1):
    out = ""
    for ch, k in zip(text, cycle(key)):
        out += chr((ord(ch) - ord("a") + sign * (ord(k) - ord("a"))) % 26 + ord("a"))
    return out


def chi_squared(text):
    total = 0
    for letter, percent in english.items():
        expected = len(text) * percent / 100
        total += (text.count(letter) - expected) ** 2 / expected
    return total


random.seed(8)
secret = vigenere("".join(random.choices(ALPHABET, english.values(), k=9000)), "notebook")

# %% graphjit
candidates = []
for key_length in range(1, 13):
    key = ""
    for offset in range(key_length):
        column = secret[offset::key_length]
        key += min(ALPHABET, key=lambda k: chi_squared(vigenere(column, k, sign=-1)))
    candidates.append((chi_squared(vigenere(secret, key, sign=-1)), key))
score, key = min(candidates)
