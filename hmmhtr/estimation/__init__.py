"""Parameter estimation for GMM-HMMs: arrays in, arrays out. `hmmhtr.training` runs these steps over a corpus.

Reading order:

1. `shards`: the training data.
2. `e_step`, `statistics`, `m_step`: one iteration of embedded Baum-Welch (EM), and mixture splitting.
3. `state_tying`: decision-tree clustering of context-dependent states.
4. `transforms`: PCA, LDA and semi-tied covariances.
5. `denominator_graph`, `mmi`: discriminative training with boosted MMI and extended Baum-Welch.
6. `cmllr`, `map_adaptation`, `alphabet_extension`: adaptation to a writer and to new characters.
"""
