"""Next to no work: the time is what the magic itself costs."""

# %%
count = 1
# %% graphjit
total = count + 1
