"""A loop that is worth compiling and holds no data: the extra memory is the compiler's own."""

# %%
terms = 1_000_000
# %% graphjit
total = 0.0
for k in range(1, terms):
    total += 1 / (k * k)
