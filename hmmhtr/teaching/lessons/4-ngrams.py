# %% [markdown]
# # 4. N-grams and perplexity
#
# The optical model may score "mends" and "wends" equally. A language model says which is more probable after
# "the baker". An *n-gram* model conditions on the last n - 1 words only.

# %%
from collections import Counter
from itertools import pairwise

import numpy as np

import hmmhtr
from hmmhtr import textbook
from hmmhtr.lm.kneser_ney import estimate

training, validation = (
    [line.text.split() for line in hmmhtr.read_corpus(f"../data/{name}.tsv")] for name in ("train", "val")
)
bigram_counts = Counter(pair for words in training for pair in pairwise(["<s>", *words, "</s>"]))
bigram_counts.most_common(5)

# %% [markdown]
# ## Exercise: counting
#
# Of all the times that `previous_word` was followed by a word, how often was it `word`?


# %%
def estimate_bigram(word, previous_word):
    history_count = sum(count for (history, _), count in bigram_counts.items() if history == previous_word)
    return bigram_counts[previous_word, word] / history_count  # solution


# %%
# Check
for previous_word, word in list(bigram_counts)[:50]:
    np.testing.assert_allclose(estimate_bigram(word, previous_word), textbook.bigram(training, previous_word, word))
print("Right.")

# %% [markdown]
# This maximum-likelihood estimate gives an unseen bigram probability zero, which no optical score can outweigh.

# %%
validation_bigrams = [pair for words in validation for pair in pairwise(words)]
unseen_rate = np.mean([pair not in bigram_counts for pair in validation_bigrams])
print(f"{unseen_rate:.1%} of the validation bigrams do not occur in the training lines")

# %% [markdown]
# So a smoothed model discounts the counts, and *backs off* to a shorter history for an unseen n-gram.
# hmmhtr uses Kneser-Ney smoothing. A *cost* is minus a natural log probability.

# %%
model, words = estimate(training, order=3), validation[0]
for word, cost in zip([*words, "</s>"], model.costs(words), strict=True):
    print(f"{word:10} probability {np.exp(-cost):.3f}")

# %% [markdown]
# ## Exercise: perplexity
#
# A model with perplexity 20 is as uncertain as a uniform distribution over 20 words. Perplexity is one over the
# geometric mean of the probabilities.


# %%
def compute_perplexity(costs):
    return np.exp(np.mean(costs))  # solution


# %%
# Check
np.testing.assert_allclose(compute_perplexity(model.costs(words)), textbook.perplexity(np.exp(-model.costs(words))))
print("Right.")

# %% [markdown]
# A longer history always fits the training lines better. Does it always help on the validation lines?

# %%
for order in 1, 2, 3, 4, 5:
    model = estimate(training, order=order)
    training_perplexity, validation_perplexity = (
        compute_perplexity(np.concatenate([model.costs(words) for words in lines])) for lines in (training, validation)
    )
    print(f"order {order}: training {training_perplexity:5.1f}, validation {validation_perplexity:5.1f}")
