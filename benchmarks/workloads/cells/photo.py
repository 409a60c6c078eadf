"""uint8 in and out, a short last axis, clip and where."""

# %%
import numpy as np

image = np.random.default_rng(0).integers(0, 256, (2000, 3000, 3), dtype=np.uint8)
# %% graphjit
grey = 0.299 * image[..., 0] + 0.587 * image[..., 1] + 0.114 * image[..., 2]
edited = np.clip(np.where(grey[..., None] > 128, image * 1.2, image * 0.8 + 10), 0, 255).astype(np.uint8)
