# %% [markdown]
# # 1. From an image to frames
#
# An HMM models a sequence, so a line image must be converted to one. A narrow window slides along the line, and
# yields a vector of 16 features at each position: a *frame*.
#
# In these notebooks, replace each `...` and run the check below it.

# %%
import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import hmmhtr

recognizer = hmmhtr.load("../model.hmmhtr")
line = hmmhtr.read_corpus("../data/val.tsv")[0]
Image.open(line.image)

# %% [markdown]
# First the skew, slant and size of the line are normalized, which reduces the variation between writers.
# Each column of the result gets a frame.

# %%
ink = recognizer.preprocess(line).normalized.ink / 255
frames = recognizer.frames_of(line)
_, (image_axes, plot_axes) = plt.subplots(2, sharex=True, figsize=(11, 3))
image_axes.imshow(ink, cmap="gray_r", aspect="auto")
plot_axes.imshow(frames.T, aspect="auto")
plot_axes.set(xlabel="frame", ylabel="cell")
plt.show()

# %% [markdown]
# ## Exercise: one frame
#
# The window is 8 columns wide. Its rows that contain ink are divided into 4x4 cells. A cell's feature is its ink
# divided by the window's ink plus 16, to the power 0.7. The 16 keeps noise from being amplified to a stroke's level.


# %%
def compute_frame(column):
    window = ink[:, column - 4 : column + 4]
    rows = np.flatnonzero((window > 0.3).any(axis=1))
    # Upsample the rows by four, so that their count is divisible by the four cell rows.
    window = np.repeat(window[rows[0] : rows[-1] + 1], 4, axis=0) / 4
    blocks = window.reshape(4, -1, 4, 2)  # cell row, row in the cell, cell column, column in the cell
    cells = blocks.sum(axis=(1, 3))  # solution
    return (cells.ravel() / (cells.sum() + 16)) ** 0.7  # solution


# %%
# Check
for column in np.flatnonzero(ink.max(axis=0) > 0.5)[10:-10:20]:
    np.testing.assert_allclose(compute_frame(column), frames[column], atol=1e-4)
print("Right.")

# %% [markdown]
# The model learned the distribution of each character's frames, although its training data has no character
# positions. Which characters would you expect it to confuse?

# %%
recognizer
