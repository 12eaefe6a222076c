"""Turning the network's probabilities into the share of such answers that are right."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# Nearer to 0 or 1 than this, a float32 probability says nothing more.
EDGE = 1e-6
# How many answers' worth of weight the old curve has, so that a few dozen cannot bend the curve far.
_PRIOR_WEIGHT = np.array([25.0, 2.0])
_LEAST_SLOPE = 0.1


class Calibration(NamedTuple):
    """Platt scaling: score = sigmoid(slope * logit(probability) + shift)."""

    slope: float = 1.0
    shift: float = 0.0

    def __call__(self, probability: float) -> float:
        probability = EDGE if probability < EDGE else 1 - EDGE if probability > 1 - EDGE else probability
        logit = self.slope * math.log(probability / (1 - probability)) + self.shift
        return 0.5 + 0.5 * math.tanh(0.5 * logit)

    def fitted(self, answers: Sequence[tuple[float, bool]]) -> "Calibration":
        """From (probability, was right), by logistic regression with a penalty for leaving this curve."""
        probabilities, right = np.array(answers, float).reshape(-1, 2).T
        probabilities = probabilities.clip(EDGE, 1 - EDGE)
        inputs = np.stack([np.log(probabilities / (1 - probabilities)), np.ones_like(right)])
        weights = prior = np.array(self)
        for _ in range(50):
            scores = 0.5 + 0.5 * np.tanh(0.5 * (weights[:, None] * inputs).sum(axis=0))
            gradient = (inputs * (scores - right)).sum(axis=1) + _PRIOR_WEIGHT * (weights - prior)
            curvature = (inputs[:, None] * inputs * (scores * (1 - scores))).sum(axis=2)
            step = np.linalg.solve(curvature + np.diag(_PRIOR_WEIGHT), gradient)
            # Newton's method overshoots where the scores are near 0 or 1.
            weights = weights - step / max(1.0, 5 * abs(step).max())
            if abs(step).max() < 1e-5:
                break
        return Calibration(max(float(weights[0]), _LEAST_SLOPE), float(weights[1]))
