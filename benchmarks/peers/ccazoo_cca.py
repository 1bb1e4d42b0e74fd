"""cca-zoo's sparse linear or additive CCA, tuned by five-fold cross-validation."""

import time

import numpy as np
from cca_zoo.gam import GAMCCA
from cca_zoo.model_selection import GridSearchCV
from cca_zoo.sparse import PMDCCA
from exchange import read_inputs, write_outputs

given = read_inputs()
start = time.perf_counter()
scales = [(given[name].mean(axis=0), given[name].std(axis=0)) for name in "yx"]
views = [(given[name] - mean) / sd for name, (mean, sd) in zip("yx", scales)]
count = views[0].shape[1]
if given["method"] == "sparse":
    estimator, grid = PMDCCA(random_state=0), {"l1_bound": np.geomspace(1.001 / count**0.5, 1, 7)}
else:
    estimator, grid = GAMCCA(k=5), {"sp": [0.1, 10.0]}
best = GridSearchCV(estimator, param_grid=grid, cv=5).fit(views).best_estimator_
seconds = time.perf_counter() - start
left, right = best.transform(
    [(given[f"new_{n}"] - mean) / sd for n, (mean, sd) in zip("yx", scales)]
)
sparse = given["method"] == "sparse"
kept = np.concatenate(best.weights_)[:, 0] != 0 if sparse else np.ones(2 * count)
write_outputs(seconds=seconds, correlation=np.corrcoef(left[:, 0], right[:, 0])[0, 1], kept=kept)
