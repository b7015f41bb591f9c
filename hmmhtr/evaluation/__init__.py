"""Error rates, with confidence intervals, significance tests and validity checks."""
