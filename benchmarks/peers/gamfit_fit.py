"""gamfit's default fit of a smooth in each column, and its predictions."""

import time

import gamfit
import pandas as pd
from exchange import read_inputs, write_outputs

given = read_inputs()
train, new = (pd.DataFrame(given[name]).add_prefix("x") for name in ("x", "new"))
formula = "y ~ " + " + ".join(f"s({name})" for name in train)
start = time.perf_counter()
model = gamfit.fit(train.assign(y=given["y"]), formula, family=given["family"])
seconds = time.perf_counter() - start
write_outputs(mean=model.predict(new), seconds=seconds)
