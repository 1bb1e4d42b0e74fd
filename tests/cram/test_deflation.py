import numpy as np
import pandas as pd

import addmod as am
from addmod.models.cram import joint


def test_deflated_steps_reach_the_solution_of_the_stored_curvature(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 60)) + rng.normal(size=(150, 1))
    y = np.column_stack([np.sin(x[:, 0]), x[:, 1]]) @ rng.normal(size=(2, 4))
    data = pd.DataFrame(x).add_prefix("x")
    data = data.join(pd.DataFrame(y + rng.normal(size=y.shape)).add_prefix("y"))
    model = am.cram("matches('^y') ~ x0 + s(.)", data)
    stored = model.fit(lam=0.3)
    monkeypatch.setattr(joint, "_MOST_STORED_COLUMNS", 0)
    assert joint.JointBackfitter(model._problem)._steep is not None
    np.testing.assert_allclose(model.fit(lam=0.3).fittedvalues, stored.fittedvalues, atol=1e-5)
