"""Leave-one-out accuracy of a classifier on the wine data: python classify.py lda"""

import argparse
import json
import os
from pathlib import Path

from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

CLASSIFIERS = {
    "qda": QuadraticDiscriminantAnalysis(),
    "lda": LinearDiscriminantAnalysis(),
    "1nn": KNeighborsClassifier(1),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("classifier", choices=CLASSIFIERS)
model = make_pipeline(StandardScaler(), CLASSIFIERS[parser.parse_args().classifier])
accuracy = 100 * cross_val_score(model, *load_wine(return_X_y=True), cv=LeaveOneOut()).mean()
print(f"{accuracy:.1f}% correct")

with Path(os.environ.get("REPRO_METRICS", os.devnull)).open("a") as metrics:
    print(json.dumps({"accuracy": accuracy}), file=metrics)
