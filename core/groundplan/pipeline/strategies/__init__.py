"""A strategy combines proposers and verdicts into one answer."""
