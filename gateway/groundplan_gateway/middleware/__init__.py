"""Processing that every request passes: authentication, admission control and rate limits."""
