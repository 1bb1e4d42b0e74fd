"""pyhuge's graphical lasso along given lambdas."""

import time

import pyhuge
from exchange import read_inputs, write_outputs

given = read_inputs()
start = time.perf_counter()
fit = pyhuge.huge(given["s"], lambda_=given["lams"], method="glasso", verbose=False)
write_outputs(seconds=time.perf_counter() - start, precision=fit.icov[-1])
