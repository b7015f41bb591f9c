"""Neural baselines. They require the extra `neural`, and only the command line imports them."""
