# %% [markdown]
# # 2. Forward and Viterbi from scratch
#
# A character is a left-to-right HMM with a few *states*. At each frame the HMM takes a self-loop or a transition to
# a later state, and the state *emits* the frame. A line's HMM is the concatenation of its characters' HMMs. Only the
# frames are observed: the state sequence is hidden.
#
# All numbers are log probabilities. So products become sums, and a sum becomes `log_sum`.

# %%
import matplotlib.pyplot as plt
import numpy as np

import hmmhtr
from hmmhtr import textbook
from hmmhtr.textbook import log_sum

recognizer = hmmhtr.load("../model.hmmhtr")
line = hmmhtr.read_corpus("../data/val.tsv")[0]
frames = recognizer.frames_of(line)
hmm, emission_ids, characters = recognizer.hmm_of(line.text)
emissions = recognizer.log_likelihoods(frames)[:, emission_ids]  # [t, j]: log p(frame t | state j)

print(f"{line.text}: {len(frames)} frames and {len(characters)} states")
plt.imshow(np.exp(hmm.transitions[:30, :30]), cmap="Blues")
plt.gca().set(xlabel="to state", ylabel="from state")
plt.show()

# %% [markdown]
# ## Exercise: forward
#
# How likely are these frames under this text? That is a sum over exponentially many paths. But all paths
# that are in state `j` at frame `t` have the same continuations, so one *forward probability* represents them:
#
# $$\alpha_t(j) = \Big(\sum_i \alpha_{t-1}(i) \, a_{ij}\Big) \, b_j(x_t)$$
#
# Here $a$ is `hmm.transitions` and $b$ is `emissions`.


# %%
def forward(hmm, emissions):
    alpha = hmm.start + emissions[0]
    for emission in emissions[1:]:
        transition_scores = alpha[:, None] + hmm.transitions  # [i, j]: from state i to state j
        alpha = log_sum(transition_scores, axis=0) + emission  # solution
    return log_sum(alpha + hmm.final)


# %%
# Check
np.testing.assert_allclose(forward(hmm, emissions), textbook.log_likelihood(hmm, emissions))
print("Right.")

# %% [markdown]
# ## Exercise: Viterbi
#
# Take the maximum over each state's predecessors instead of the sum, and store the best one as a *backpointer*.
# Following the backpointers from the last frame (the *traceback*) gives the best path.


# %%
def viterbi(hmm, emissions):
    score, backpointers = hmm.start + emissions[0], []
    for emission in emissions[1:]:
        transition_scores = score[:, None] + hmm.transitions
        predecessors = transition_scores.argmax(axis=0)  # solution
        score = transition_scores.max(axis=0) + emission  # solution
        backpointers.append(predecessors)
    path = [(score + hmm.final).argmax()]
    for predecessors in reversed(backpointers):
        previous_state = predecessors[path[-1]]  # solution
        path.append(previous_state)
    return path[::-1]


# %%
# Check
np.testing.assert_array_equal(viterbi(hmm, emissions), textbook.viterbi(hmm, emissions)[1])
print("Right.")

# %% [markdown]
# The best path gives each character's position (a *forced alignment*). No prior segmentation was needed.

# %%
score, path = textbook.viterbi(hmm, emissions)
_, (image_axes, plot_axes) = plt.subplots(2, sharex=True, figsize=(11, 5), height_ratios=[1, 4])
image_axes.imshow(recognizer.preprocess(line).normalized.ink, cmap="gray_r", aspect="auto")
plot_axes.plot(path)
plot_axes.set(xlabel="frame", ylabel="state")
for frame in range(1, len(path)):
    if characters[path[frame]] != characters[path[frame - 1]]:
        image_axes.axvline(frame - 0.5, linewidth=0.7)
        image_axes.text(frame + 1, -2, characters[path[frame]])
plt.show()
print(f"the best path: {score:.1f}; all paths: {textbook.log_likelihood(hmm, emissions):.1f}")

# %% [markdown]
# Recognition is the search for the text with the highest score. Try other texts.

# %%
for text in line.text, line.text.replace("e", "o", 1), "the king finds a book":
    candidate_hmm, candidate_ids, _ = recognizer.hmm_of(text)
    score, _ = textbook.viterbi(candidate_hmm, recognizer.log_likelihoods(frames)[:, candidate_ids])
    print(f"{score:10.1f}  {text}")
