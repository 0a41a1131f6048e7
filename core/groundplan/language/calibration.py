"""Maps the parser's raw score to the probability that an interpretation is right."""

import numpy as np

# Set from the reliability tables of `groundplan bench instructions`, without its held-out split.
_SCORES = (0.0, 0.5, 0.9, 1.0)
_PROBABILITIES = (0.65, 0.87, 0.94, 0.97)


def calibrate_confidence(score: float) -> float:
    """Return the calibrated confidence for the raw `score`, which is between 0 and 1."""
    return round(float(np.interp(score, _SCORES, _PROBABILITIES)), 3)
