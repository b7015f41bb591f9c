# %% [markdown]
# # 5. Beam, scale and penalty
#
# The search runs Viterbi over all word sequences at once, for the best
#
# $$\log p(\text{frames} \mid W) + \text{scale} \cdot \log p(W) - \text{penalty} \cdot \text{len}(W)$$
#
# Step through part 2 of the page below, and move the sliders in its part 4. The line has a word that the lexicon lacks.

# %%
import time

import matplotlib.pyplot as plt
import numpy as np

import hmmhtr
from hmmhtr import textbook

recognizer = hmmhtr.load("../model.hmmhtr")
lines = hmmhtr.read_corpus("../data/unseen.tsv")[:16]
recognizer.explain(hmmhtr.read_corpus("../data/unknown.tsv")[0])

# %% [markdown]
# ## Exercise: the beam
#
# Most states of a trellis score far below the best. After each frame, *prune* those more than `beam` below it:
# give them the score `-np.inf`.


# %%
def run_beam_search(hmm, emissions, beam):
    score, active_count = hmm.start + emissions[0], 0
    for emission in emissions[1:]:
        score = np.where(score >= score.max() - beam, score, -np.inf)  # solution
        active_count += np.isfinite(score).sum()
        score = (score[:, None] + hmm.transitions).max(axis=0) + emission
    return (score + hmm.final).max(), active_count / emissions.size


# %%
# Check
hmm, emission_ids, _ = recognizer.hmm_of(lines[0].text)
emissions = recognizer.log_likelihoods(recognizer.frames_of(lines[0]))[:, emission_ids]
score, active_fraction = run_beam_search(hmm, emissions, 200)
np.testing.assert_allclose(score, textbook.viterbi(hmm, emissions)[0])
# Three states that never change, with the scores -10, -12 and -15: a beam of 3 keeps two.
three_states = textbook.HMM(np.array([-10.0, -12, -15]), np.where(np.eye(3), 0, -np.inf), np.zeros(3))
assert run_beam_search(three_states, np.zeros((2, 3)), 3) == (-10, 2 / 6), "measure the beam from the best score"
print(f"Right: the same best path from {active_fraction:.0%} of the trellis.")

# %% [markdown]
# hmmhtr multiplies its setting `beam` by `lm_scale`, so the values below are smaller than the beam above.
# Too narrow a beam prunes the correct path, which cannot be recovered. Too large a scale lets the language model
# override the optical scores. Too large a penalty joins words, and a negative one splits them. Predict each curve,
# then run the cell.

# %%
sweeps = {
    "beam": [2, 3, 4, 6, 9, 13],
    "lm_scale": [1, 3, 10, 30, 100],
    "insertion_penalty": [-400, -200, -100, 0, 30, 60],
}
_, all_axes = plt.subplots(1, 3, figsize=(11, 3), layout="constrained")
for axes, (name, values) in zip(all_axes, sweeps.items(), strict=True):
    error_rates = []
    for value in values:
        start_time = time.perf_counter()
        readings = recognizer.with_settings(**{name: value}).recognize_all(lines, words=False)
        error_rates.append(100 * hmmhtr.evaluate(lines, readings).wer)
        print(f"{name} {value}: WER {error_rates[-1]:.1f}% in {time.perf_counter() - start_time:.1f} s")
    axes.plot(list(map(str, values)), error_rates, "o-")
    axes.set(xlabel=name, ylabel="WER %")
plt.show()
