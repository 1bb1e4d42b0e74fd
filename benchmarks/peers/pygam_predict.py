"""pyGAM's prediction time, on one row and on many, with ten splines a term."""

import timeit

from exchange import read_inputs, write_outputs
from pygam import LinearGAM

given = read_inputs()
model = LinearGAM(n_splines=10).fit(given["x"], given["y"])
new = given["new"]
write_outputs(
    one=min(timeit.repeat(lambda: model.predict(new[:1]), number=1, repeat=50)),
    many=min(timeit.repeat(lambda: model.predict(new), number=1, repeat=1)),
)
