"""Conversion of emission scores to text: N-best lists, rescoring, confidence, tuning and error analysis."""
