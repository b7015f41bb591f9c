"""Experiments: single runs, cross-validation and parameter sweeps."""
