# %% [markdown]
# # 6. HMM against CTC
#
# Most neural recognizers output a probability for each character at each frame, and for a *blank*, which means "no
# new character". That is connectionist temporal classification (CTC). It is an HMM too, with a simpler topology.
# Here both decode the same input: our HMM's emission scores, converted to character posteriors for CTC.

# %%
import matplotlib.pyplot as plt
import numpy as np

import hmmhtr
from hmmhtr import textbook
from hmmhtr.textbook import log_sum

recognizer = hmmhtr.load("../model.hmmhtr")
line = hmmhtr.read_corpus("../data/val.tsv")[0]
state_scores = recognizer.log_likelihoods(recognizer.frames_of(line)) / 4  # neighboring frames are correlated

# A character's middle states map to its symbol, and all other states to the blank.
BLANK, symbols = 0, ["", *"abcdefghijklmnopqrstuvwxyz"]
symbol_of_emission = np.zeros(state_scores.shape[1], int)
for symbol_id, character in enumerate(symbols[1:], 1):
    emission_ids = recognizer.hmm_of(character)[1][1:-1]
    symbol_of_emission[emission_ids[len(emission_ids) // 4 : -(len(emission_ids) // 4)]] = symbol_id
scores = np.column_stack(
    [log_sum(state_scores[:, symbol_of_emission == symbol_id], axis=1) for symbol_id in range(len(symbols))]
)
scores -= log_sum(scores, axis=1)[:, None]

_, (image_axes, plot_axes) = plt.subplots(2, sharex=True, figsize=(11, 6), height_ratios=[1, 5])
image_axes.imshow(recognizer.preprocess(line).normalized.ink, cmap="gray_r", aspect="auto")
plot_axes.imshow(np.exp(scores.T), cmap="Blues", aspect="auto")
plot_axes.set_yticks(range(len(symbols)), ["blank", *symbols[1:]])
plt.show()

# %% [markdown]
# ## Exercise: the best path
#
# The simplest way to decode CTC scores: take each frame's best symbol, merge repeats, and drop the blanks.


# %%
def collapse_path(path):
    is_run_start = np.diff(path, prepend=-1) != 0
    return path[is_run_start & (path != BLANK)]  # solution


# %%
# Check
np.testing.assert_array_equal(collapse_path(scores.argmax(axis=1)), textbook.ctc_best_path(scores, BLANK))
print("Right:", "".join(symbols[symbol_id] for symbol_id in collapse_path(scores.argmax(axis=1))))

# %% [markdown]
# ## Exercise: CTC as an HMM
#
# The states of "bee" are blank, b, blank, e, blank, e, blank. A path may take a self-loop or advance by one state.
# It may also skip a blank, but not between two equal characters. Why not?


# %%
def is_transition_allowed(states, source, target):
    distance = target - source
    return distance in (0, 1) or (distance == 2 and states[source] != states[target])  # solution


# %%
# Check
ctc, states = textbook.ctc_hmm([2, 5, 5], BLANK)
np.testing.assert_array_equal(
    [[is_transition_allowed(states, i, j) for j in range(7)] for i in range(7)], ctc.transitions == 0
)
print("Right.")

# %% [markdown]
# Now one Viterbi function scores texts under both. Compare each competing text's score with the reference's. The HMM
# requires several frames for a character, in a fixed order of states. CTC allows any duration, and relies on the
# network, whose input is the entire line. Our scores depend only on a window, so here CTC has less information.

# %%
texts = [line.text, line.text.replace("e", "ee", 1), line.text.replace("e", "o", 1), line.text[:-1]]
path_scores = []
for text in texts:
    hmm, emission_ids, _ = recognizer.hmm_of(text)
    ctc, states = textbook.ctc_hmm([symbols.index(character) for character in text if character != " "], BLANK)
    path_scores.append(
        [textbook.viterbi(hmm, state_scores[:, emission_ids])[0], textbook.viterbi(ctc, scores[:, states])[0]]
    )
for text, (hmm_margin, ctc_margin) in zip(texts, np.subtract(path_scores, path_scores[0]), strict=True):
    print(f"HMM {hmm_margin:7.1f}   CTC {ctc_margin:7.1f}   {text}")
