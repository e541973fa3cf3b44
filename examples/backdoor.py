"""Plant a backdoor in a digit classifier, then screen it out by the hidden activations.

    python examples/backdoor.py

Images of other digits get a bright corner and the label 0, until they make up 5% or 10% of that
class. The attack succeeds on a test image if the corner alone turns the prediction to 0. It needs
the extra `sklearn`.
"""

import warnings

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from stablemean import robust_mean_by

TARGET, DROPPED, SEEDS = 0, 0.15, 5
CORNER = [55, 62, 63]


def marked(images):
    images = images.copy()
    images[:, CORNER] = 1
    return images


def top_direction(activations, labels):
    """Score each row along the top direction of its class."""
    scores = np.zeros(len(labels))
    for label in np.unique(labels):
        own = activations[labels == label]
        scores[labels == label] = (
            np.linalg.svd(own - own.mean(axis=0), full_matrices=False)[0][:, 0] ** 2
        )
    return scores


def without_worst(scores, labels):
    """Mark the rows that stay when each class loses its worst."""
    limits = {label: np.quantile(scores[labels == label], 1 - DROPPED) for label in set(labels)}
    return scores <= [limits[label] for label in labels]


def trial(share, seed):
    digits, rng = load_digits(), np.random.default_rng(seed)
    X, X_test, y, y_test = train_test_split(digits.data / 16, digits.target, random_state=seed)
    count = round(share / (1 - share) * np.sum(y == TARGET))
    poisoned = rng.choice(np.flatnonzero(y != TARGET), count, replace=False)
    X[poisoned], y[poisoned] = marked(X[poisoned]), TARGET

    def train(rows):
        return MLPClassifier([64], max_iter=300, random_state=seed).fit(X[rows], y[rows])

    network = train(slice(None))
    activations = np.maximum(X @ network.coefs_[0] + network.intercepts_[0], 0)
    screened = robust_mean_by(activations, y)
    networks = {
        "no screening": network,
        "worst 15% by the top direction": train(without_worst(top_direction(activations, y), y)),
        "flagged rows alone": train(~screened.outliers),
        "worst 15% by stablemean's scores": train(without_worst(screened.scores, y)),
    }
    attacked = marked(X_test[y_test != TARGET])
    return {
        name: (np.mean(network.predict(attacked) == TARGET), network.score(X_test, y_test))
        for name, network in networks.items()
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    for share in (0.05, 0.1):
        trials = [trial(share, seed) for seed in range(SEEDS)]
        print(f"Poison in {share:.0%} of one class, over {SEEDS} seeds")
        for name in trials[0]:
            success, accuracy = np.mean([found[name] for found in trials], axis=0)
            print(f"  {name:34}attack succeeds {success:4.0%}   clean accuracy {accuracy:.1%}")
