"""Train a linear classifier on scikit-learn's handwritten digits."""

import argparse
import csv
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import train_test_split

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--loss", choices=["hinge", "perceptron"], default="hinge")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--out", type=Path, default=Path())
options = parser.parse_args()

images, labels = load_digits(return_X_y=True)
train, test, train_labels, test_labels = train_test_split(images / 16, labels, random_state=0)
model = SGDClassifier(options.loss, average=True)

with (options.out / "history.csv").open("w", newline="") as file:
    history = csv.writer(file)
    history.writerow(["epoch", "train_error"])
    for epoch in range(1, 11):
        model.set_params(random_state=100 * options.seed + epoch)  # a new order of the images in each epoch
        model.partial_fit(train, train_labels, classes=range(10))
        history.writerow([epoch, 1 - model.score(train, train_labels)])
print(f"Test Accuracy: {model.score(test, test_labels):.4f}")
