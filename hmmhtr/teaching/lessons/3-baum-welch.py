# %% [markdown]
# # 3. Baum-Welch
#
# If we knew which state emitted each frame, training would be averaging. If we had a trained model, we could infer
# which state emitted each frame. Baum-Welch starts with neither, and alternates between the two steps.
#
# Here eight initially identical states (a *flat start*) are trained on one segment of a line.

# %%
import matplotlib.pyplot as plt
import numpy as np

import hmmhtr
from hmmhtr import textbook

recognizer = hmmhtr.load("../model.hmmhtr")
line = hmmhtr.read_corpus("../data/val.tsv")[0]
frames = recognizer.frames_of(line)[:48].astype(float)

STATE_COUNT = 8
with np.errstate(divide="ignore"):
    transitions = np.log((np.eye(STATE_COUNT) + np.eye(STATE_COUNT, k=1)) / 2)
    flat_hmm = textbook.HMM(np.log(np.eye(STATE_COUNT)[0]), transitions, np.log(np.eye(STATE_COUNT)[-1] / 2))
flat_means, flat_variances = (
    np.tile(row, (STATE_COUNT, 1)) for row in (frames.mean(axis=0), frames.var(axis=0) + 1e-3)
)

# %% [markdown]
# ## Exercise: expectation
#
# `alpha[t, j]` covers the frames up to `t`, and `beta[t, j]` those after it. Their product covers all paths through
# state `j` at frame `t`. Divide it by the likelihood of all paths, and convert the result from the log domain.


# %%
def compute_posteriors(hmm, means, variances):
    emissions = textbook.gaussian_emissions(frames, means, variances)
    alpha, beta = textbook.forward(hmm, emissions), textbook.backward(hmm, emissions)
    log_likelihood = textbook.log_likelihood(hmm, emissions)
    return np.exp(alpha + beta - log_likelihood)  # solution


# %%
# Check
model = textbook.baum_welch_step(flat_hmm, frames, flat_means, flat_variances)
gamma = compute_posteriors(*model)
np.testing.assert_allclose(gamma.sum(axis=1), 1, err_msg="each frame's posteriors must sum to 1")
for frame, state in (12, 2), (24, 4), (47, 7):  # by definition: the likelihood's share that passes through this cell
    emissions = textbook.gaussian_emissions(frames, *model[1:])
    log_likelihood = textbook.log_likelihood(model[0], emissions)
    emissions[frame, np.arange(STATE_COUNT) != state] = -np.inf
    expected = np.exp(textbook.log_likelihood(model[0], emissions) - log_likelihood)
    np.testing.assert_allclose(gamma[frame, state], expected, err_msg="a posterior depends on the later frames too")
print("Right.")

# %% [markdown]
# ## Exercise: maximization
#
# A state's new mean is the average of all frames, each weighted by the state's posterior at that frame.


# %%
def update_means(gamma):
    """Return the (states, 16) means, from the (frames, states) posteriors `gamma`."""
    return gamma.T @ frames / gamma.sum(axis=0)[:, None]  # solution


# %%
# Check
np.testing.assert_allclose(
    update_means(compute_posteriors(*model)), textbook.baum_welch_step(model[0], frames, *model[1:])[1]
)
print("Right.")

# %% [markdown]
# Now repeat. The likelihood never decreases, and the posteriors become more peaked. Background frames have zero
# variance, so variances need a floor. What happens without it?

# %%
hmm, means, variances = flat_hmm, flat_means, flat_variances
_, (image_axes, *iteration_axes) = plt.subplots(6, sharex=True, figsize=(8, 8), layout="constrained")
image_axes.imshow(recognizer.preprocess(line).normalized.ink[:, : len(frames)], cmap="gray_r", aspect="auto")
for axes in iteration_axes:
    log_likelihood = textbook.log_likelihood(hmm, textbook.gaussian_emissions(frames, means, variances))
    axes.imshow(compute_posteriors(hmm, means, variances).T, cmap="Blues", aspect="auto", vmax=1)
    axes.set(ylabel="state", title=f"log likelihood {log_likelihood:.1f}")
    hmm, means, variances = textbook.baum_welch_step(hmm, frames, means, variances)
    variances = np.maximum(variances, 1e-3)
plt.show()

# %% [markdown]
# Embedded training does the same over complete lines. Every "a" in every line shares one set of states, so each line
# helps to align the others. The demo's `report.html` shows it under "What training learned".
