"""Training data for other toolkits."""
