"""A loop over windows of a recording that calls `np.fft`, `corrcoef` and `histogram` with given edges."""

# %%
import numpy as np


def describe(recording, edges, width):
    count = recording.shape[1] // width
    peaks, likeness, counts = np.zeros(count, np.int64), np.zeros(count), np.zeros(len(edges) - 1, np.int64)
    for i in range(count):
        left, right = recording[0, i * width : (i + 1) * width], recording[1, i * width : (i + 1) * width]
        peaks[i] = np.argmax(np.abs(np.fft.rfft(left - left.mean())))
        likeness[i] = np.corrcoef(left, right)[0, 1]
        counts += np.histogram(left * right, edges)[0]
    return peaks, likeness, counts


rng = np.random.default_rng(0)
recording, edges = rng.normal(size=(2, 128_000)), np.array([-9.0, -2, -1, -0.3, 0, 0.3, 1, 2, 9])
# %% graphjit
peaks, likeness, counts = describe(recording, edges, 128)
