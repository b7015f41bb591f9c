# %% [markdown]
# # 7. A token-passing decoder
#
# Notebook 2 scored one given text. A decoder must find the best of all texts. *Token passing* (Young, Russell and
# Thornton, 1989) runs Viterbi in every word's HMM at once. Each state holds one *token*: the score of the best path
# into it, and the words that this path has finished. A token that leaves a word may enter any word, at the price that
# the language model sets.

# %%
from dataclasses import replace

import numpy as np

import hmmhtr
from hmmhtr.lm.kneser_ney import estimate
from hmmhtr.lm.language_model import LanguageModel

SCALE = 20
bigram = estimate([line.text.split() for line in hmmhtr.read_corpus("../data/train.tsv")], order=2)
recognizer = replace(hmmhtr.load("../model.hmmhtr"), language_model=LanguageModel.from_ngrams(bigram))
recognizer = recognizer.with_settings(lm_scale=SCALE, insertion_penalty=0)
lexicon = recognizer.language_model.lexicon
word_hmms = {word: recognizer.hmm_of(word)[:2] for word in lexicon}  # each with optional whitespace at both ends

# log_bigram[previous][word] is log p(word | previous).
log_bigram = {previous: {word: -bigram.costs([previous, word])[1] for word in lexicon} for previous in lexicon}
log_bigram["<s>"] = {word: -bigram.costs([word])[0] for word in lexicon}
for word in lexicon:
    log_bigram[word]["</s>"] = -bigram.costs([word])[1]

# %% [markdown]
# ## Exercise: within a word
#
# This is one step of Viterbi. Instead of storing backpointers, each state takes over the history of its best
# predecessor. So the best token carries its own text, and no traceback is needed.


# %%
def pass_within_word(hmm, scores, histories):
    """Move the tokens of one word along its transitions. Each state has a score and a history."""
    transition_scores = scores[:, None] + hmm.transitions
    predecessors = transition_scores.argmax(axis=0)
    return transition_scores.max(axis=0), histories[predecessors]  # solution


# %%
# Check
example_hmm = word_hmms["a"][0]._replace(transitions=np.array([[-1.0, -2, -9], [-9, -1, -2], [-9, -9, -1]]))
scores, histories = pass_within_word(example_hmm, np.array([0.0, -5, -9]), np.array(["x", "y", "z"]))
assert (scores.tolist(), histories.tolist()) == ([-1, -2, -7], ["x", "x", "y"])
print("Right.")

# %% [markdown]
# ## Exercise: between words
#
# `word_ends` has the token that has just left each word: its score and its text. Which of them should enter `word`?
# Each pays SCALE times the bigram's log probability. Only the best can ever win, since from here on their futures are
# the same.


# %%
def find_best_entry(word_ends, word):
    """Return the score and the text of the best token that enters `word`."""
    candidates = []
    for previous_word, (score, text) in word_ends.items():
        entry_score = score + SCALE * log_bigram[previous_word][word]  # solution
        candidates.append((entry_score, text))
    return max(candidates, default=(-np.inf, ""))


# %%
# Check
score, text = find_best_entry({"the": (-100.0, "the"), "baker": (-99.0, "a baker")}, "boat")
assert text == "the"
np.testing.assert_allclose(score, -100 - SCALE * bigram.costs(["the", "boat"])[1])
print("Right.")

# %% [markdown]
# ## Exercise: the beam
#
# A word stays *active* only while its best token is within `beam` of the best token of all words.


# %%
def prune_words(tokens, beam):
    """`tokens` has the scores and the histories of each active word's states."""
    word_scores = {word: scores.max() for word, (scores, _) in tokens.items()}
    threshold = max(word_scores.values()) - beam  # solution
    return {word: tokens[word] for word, score in word_scores.items() if score > threshold}


# %%
# Check
example_tokens = {word: (np.array([score, -90]), None) for word, score in [("a", -10), ("b", -12), ("c", -15)]}
assert list(prune_words(example_tokens, 3)) == ["a", "b"]
print("Right.")

# %% [markdown]
# The loop over the frames puts your three steps together.


# %%
def decode(log_likelihoods, beam):
    """Return the best score, its text, and the mean number of active words."""
    tokens, word_ends, active_count = {}, {"<s>": (0.0, "")}, 0
    for frame_scores in log_likelihoods:
        for word, (hmm, emission_ids) in word_hmms.items():
            scores, histories = np.full(len(hmm.start), -np.inf), np.full(len(hmm.start), "", object)
            if word in tokens:
                scores, histories = pass_within_word(hmm, *tokens[word])
            if word_ends:
                entry_score, text = find_best_entry(word_ends, word)
                histories = np.where(entry_score + hmm.start > scores, text, histories)
                scores = np.maximum(entry_score + hmm.start, scores)
            tokens[word] = scores + frame_scores[emission_ids], histories
        tokens, word_ends = prune_words(tokens, beam), {}
        active_count += len(tokens)
        for word, (scores, histories) in tokens.items():
            exit_scores = scores + word_hmms[word][0].final
            if exit_scores.max() > scores.max() - beam:
                word_ends[word] = exit_scores.max(), f"{histories[exit_scores.argmax()]} {word}".strip()
    return *find_best_entry(word_ends, "</s>"), active_count / len(log_likelihoods)


# %% [markdown]
# Now compare it with hmmhtr's own search, under the same bigram. The scores differ slightly, because here two optional
# spaces meet between two words. The second line has a word that the lexicon lacks.

# %%
# Check
for line in hmmhtr.read_corpus("../data/unseen.tsv")[0], hmmhtr.read_corpus("../data/unknown.tsv")[0]:
    log_likelihoods, expected = recognizer.log_likelihoods(recognizer.frames_of(line)), recognizer.recognize(line)
    score, text, _ = decode(log_likelihoods, beam=400)
    assert text == expected.text
    np.testing.assert_allclose(score, expected.score, atol=2 * len(text.split()))
    print(f"Right: '{text}' scores {score:.1f} here, and {expected.score:.1f} in hmmhtr")

# %% [markdown]
# How narrow can the beam be? hmmhtr also lets words share their first letters in a tree, and applies part of the
# language model at each letter. Why does that allow a narrower beam?

# %%
for beam in 100, 200, 400:
    score, text, mean_count = decode(log_likelihoods, beam)
    print(f"beam {beam}: {mean_count:4.1f} of {len(lexicon)} words active, score {score:.1f}, '{text}'")
