"""A stand-in for your own training script. Only its last two lines are there for `repro`."""

import argparse
import json
import os
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--width", type=int, default=64)
parser.add_argument("--epochs", type=int, default=30)
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

images, labels = load_digits(return_X_y=True)
train, test, train_labels, test_labels = train_test_split(images / 16, labels, random_state=0)
network = MLPClassifier((options.width,), learning_rate_init=0.01, random_state=options.seed)

for epoch in range(1, options.epochs + 1):
    network.partial_fit(train, train_labels, classes=range(10))
    numbers = {"epoch": epoch, "loss": network.loss_, "accuracy": 100 * network.score(test, test_labels)}
    with Path(os.environ.get("REPRO_METRICS", os.devnull)).open("a") as metrics:
        print(json.dumps(numbers), file=metrics)
