"""adelie's Cox or multinomial group lasso on a ready spline design. Only the solver is timed."""

import time

import adelie
import numpy as np
from exchange import read_inputs, write_outputs

given = read_inputs()
design, y, width = np.asfortranarray(given["design"]), given["y"], int(given["width"])
groups, seconds = np.arange(0, design.shape[1], width), np.inf
for _ in range(int(given["repeats"])):
    start = time.process_time()
    if given["family"] == "cox":
        event = np.ascontiguousarray(given["event"])
        loss = adelie.glm.cox(np.zeros(len(y)), np.ascontiguousarray(y), event)
    else:
        loss = adelie.glm.multinomial(np.eye(int(y.max()) + 1)[y.astype(int)])
    # adelie divides the multinomial loss by the number of classes.
    classes = 1 if given["family"] == "cox" else int(y.max()) + 1
    state = adelie.grpnet(
        design,
        loss,
        groups=groups,
        penalty=np.ones(len(groups)),
        lmda_path=given["lams"] / classes,
        intercept=classes > 1,
        early_exit=False,
        progress_bar=False,
    )
    seconds = min(seconds, time.process_time() - start)

coefs = state.betas[-1].toarray().reshape(design.shape[1], classes)
norms = np.linalg.norm(coefs.reshape(len(groups), -1), axis=1)
linear = design @ coefs + state.intercepts[-1]
write_outputs(seconds=seconds, linear=linear, penalty=norms.sum(), reached=state.betas.shape[0])
