"""Seeded tables for every family. `python samples.py > table.csv` writes the two that R reads."""

import numpy as np
import pandas as pd


def table(rows=300, seed=0):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.uniform(-1, 1, (rows, 4)), columns=list("abcd"))
    data["g"], data["site"] = random.choice(list("uvw"), rows), random.choice(list("pq"), rows)
    data["year"] = random.integers(1990, 2000, rows)
    data["id"], data["count"] = np.arange(rows) // 3, random.integers(1, 4, rows)
    data["share"] = random.uniform(0.2, 2, rows)
    eta = np.sin(3 * data["a"]) + data["b"] + 0.5 * (data["g"] == "v")
    event, censoring = random.exponential(np.exp(-eta)), random.exponential(2, rows)
    data["time"], data["event"] = np.ceil(10 * np.minimum(event, censoring)), event < censoring
    data["start"] = np.floor(data["time"] * random.uniform(-1, 1, rows).clip(0))
    data["rating"] = np.digitize(eta + random.logistic(size=rows), [-1, 0, 1.5])
    utility = np.column_stack([eta, -2 * data["a"], 0 * eta]) + random.gumbel(size=(rows, 3))
    data["kind"] = np.array(list("xyz"))[utility.argmax(axis=1)]
    data["y"] = eta + random.standard_t(4, rows) / 2
    return data


if __name__ == "__main__":
    print(pd.concat([table(), table(1500)]).to_csv(index=False), end="")
