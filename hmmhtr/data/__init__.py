"""The records that layers exchange: lines, corpora, results, ids and splits."""
