"""Fits on Dask: agreement with pandas, data beyond the workers' memory, and a lost worker."""

import argparse
import os
import tempfile
import threading
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster
from harness import add_names, print_table

import addmod as am

PARTITION_ROWS = 100_000
COLUMNS = 12


def draw(rows, seed):
    """Uniform, skewed and tied covariates, of which four matter, and a factor."""
    rng = np.random.default_rng(seed)
    u = (rng.uniform(size=(COLUMNS, rows)) + 0.5 * rng.uniform(size=rows)) / 1.5
    eta = np.sin(6 * u[0]) + 3 * (u[1] - 0.5) ** 2 + u[2] + 0.3 * np.cos(9 * u[3])
    u[1::4], u[2::8] = np.exp(4 * u[1::4]), np.round(30 * u[2::8])
    data = pd.DataFrame(u.T).add_prefix("x").assign(g=rng.integers(3, size=rows))
    return data, eta + 0.2 * data["g"].to_numpy(), rng


def with_response(rows, seed, family="gaussian"):
    data, eta, rng = draw(rows, seed)
    if family == "gaussian":
        return data.assign(y=eta + rng.normal(size=rows))
    if family == "binomial":
        return data.assign(y=1.0 * (rng.logistic(size=rows) < eta - 1))
    return data.assign(y=rng.poisson(np.exp(eta / 2)))


def largest_gap(ours, theirs, data):
    """Between the fits' terms, over all rows, as a share of the response's standard deviation."""
    gaps = ours.predict(data, "terms") - theirs.predict(data, "terms")
    return float(gaps.abs().max(axis=None) / data["y"].std())


def agreement(options):
    rows = []
    for family in ("gaussian", "binomial", "poisson"):
        for size in (20_000, 200_000):
            data = with_response(size, options.seed, family)
            ours, theirs = (
                am.spam("y ~ s(.) + C(g)", each, family=family).fit()
                for each in (dd.from_pandas(data, npartitions=4), data)
            )
            same, gap = ours.active == theirs.active, largest_gap(ours, theirs, data)
            rows.append({"family": family, "rows": size, "same terms": same, "gap / sd": gap})
    print_table(rows, {"gap / sd": ".3%"})


def write_files(folder, size):
    """Parquet files of at least `size` bytes in all."""
    written = number = 0
    while written < size:
        path = folder / f"{number:05}.parquet"
        with_response(PARTITION_ROWS, number).to_parquet(path, use_dictionary=["g"])
        written, number = written + path.stat().st_size, number + 1
    return written


def timed_fit(folder):
    start = time.perf_counter()
    model = am.spam("y ~ s(.) + C(g)", dd.read_parquet(folder))
    return model, model.fit(), time.perf_counter() - start


def peak_megabytes():
    """Of this process, on Linux."""
    status = Path(f"/proc/{os.getpid()}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def beyond_memory(options):
    limit = options.worker_megabytes * 10**6
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        size = write_files(folder, 4 * options.workers * limit)
        local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        with (
            LocalCluster(n_workers=options.workers, memory_limit=limit, **local) as cluster,
            Client(cluster) as client,
        ):
            workers = client.run(os.getpid)
            model, results, seconds = timed_fit(folder)
            peak, restarted = (
                max(client.run(peak_megabytes).values()),
                client.run(os.getpid) != workers,
            )
            victim = psutil.Process(next(iter(client.run(os.getpid).values())))
            threading.Timer(seconds / 8, victim.kill).start()
            again = model.fit()
            lost = victim.pid not in client.run(os.getpid).values()
    facts = {
        "rows": f"{results.nobs:,}",
        "Parquet files (MB)": f"{size / 1e6:,.0f}",
        "workers' combined limit (MB)": f"{options.workers * limit / 1e6:,.0f}",
        "largest worker's peak (MB)": f"{peak:,.0f}",
        "a worker ran out of memory": restarted,
        "seconds": f"{seconds:.1f}",
        "selected": ", ".join(results.active),
        "a worker was killed during a second fit": lost,
        "that fit is identical": again.norms.equals(results.norms)
        and again.risk.equals(results.risk),
    }
    print_table([{"measure": name, "value": str(value)} for name, value in facts.items()])


CASES = {"agreement": agreement, "beyond_memory": beyond_memory}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_names(parser, CASES)
    parser.add_argument("--worker-megabytes", type=int, default=600)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for case in arguments.names or CASES:
        CASES[case](arguments)
