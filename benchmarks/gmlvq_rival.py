"""Time one rival GMLVQ, and print its seconds and test accuracy. It runs in the rivals' own environment."""

import sys
import time
from pkgutil import resolve_name

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

if __name__ == "__main__":
    table = np.load(sys.argv[2])
    model = make_pipeline(StandardScaler(), resolve_name(sys.argv[1])(random_state=0))
    started = time.process_time()
    model.fit(table["X"], table["y"])
    print(time.process_time() - started, model.score(table["X_test"], table["y_test"]))
