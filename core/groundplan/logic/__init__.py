"""Facts, goals, verdicts and the protocols that a world implements."""
