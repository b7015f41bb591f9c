"""Training over a corpus: datasets, stored shards, the Baum-Welch driver, and the schedule of training stages."""
