"""Strings and dictionaries: there is nothing to win and nothing may be lost."""

# %%
words = [f"Word{i % 5000}" for i in range(600_000)]
# %% graphjit
seen = {}
for word in words:
    key = word.lower()
    seen[key] = seen.get(key, 0) + 1
top = sorted(seen.items(), key=lambda item: (-item[1], item[0]))[:3]
