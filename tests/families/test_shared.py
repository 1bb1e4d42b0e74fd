"""What holds for each of the Cox, multinomial, ordinal and Student's t families."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import addmod as am
from tests.families.samples import table

LEFT = {"cox": "Surv(time, event)", "multinomial": "kind", "ordinal": "rating", "t": "y"}
families = pytest.mark.parametrize("family", LEFT)


def model(family, right, data, **options):
    return am.spam(f"{LEFT[family]} ~ {right}", data, family=family, **options)


def mean_loss(family, results, data, linear):
    """Minus the mean log likelihood, written out slowly. `linear` is row by predictor."""
    if family == "multinomial":
        own = linear[np.arange(len(data)), results.classes.get_indexer(data["kind"])]
        return np.mean(np.log(np.exp(linear).sum(axis=1)) - own)
    linear = linear[:, 0]
    if family == "t":
        reach = results.family.df * results.family.spread
        return results.family.gain * reach * np.log1p((data["y"] - linear) ** 2 / reach).mean() / 2
    if family == "ordinal":
        cuts = np.array([-np.inf, *results.thresholds["estimate"], np.inf])
        ends = [1 / (1 + np.exp(linear - cuts[data["rating"] + up])) for up in (0, 1)]
        return -np.log(ends[1] - ends[0]).mean()
    total, hazard = 0.0, np.exp(linear)
    for time in data["time"][data["event"]].unique():
        tied = (data["event"] & (data["time"] == time)).to_numpy()
        left = hazard[data["time"] >= time].sum()
        left -= np.arange(tied.sum()) / tied.sum() * hazard[tied].sum()
        total += np.log(left).sum() - linear[tied].sum()
    return total / len(data)


@families
def test_the_path_meets_its_optimality_conditions(family, data):
    path = model(family, " + ".join(f"s({x}, bs='linear')" for x in "abcd"), data).path()
    lam = np.asarray(path.lams)[12]
    results = path.at(lam)
    linear = results.predict(which="linear").to_numpy().reshape(len(data), -1)
    assert 0 < len(results.active) < 4
    for name in "abcd":
        x = ((data[name] - data[name].mean()) / data[name].std(ddof=0)).to_numpy()
        steps = (1e-5 * np.outer(x, unit) for unit in np.eye(linear.shape[1]))
        losses = [
            [mean_loss(family, results, data, linear + s * h) for s in (-1, 1)] for h in steps
        ]
        slope = np.diff(losses).ravel() / 2e-5
        if f"s({name})" in results.active:
            curve = results.predict(which="terms")[f"s({name})"].to_numpy()
            coefs = x @ curve.reshape(linear.shape)
            assert_allclose(slope, -lam * coefs / np.linalg.norm(coefs), atol=1e-4 * lam)
        else:
            assert np.linalg.norm(slope) <= lam


@pytest.mark.parametrize("family", ["cox", "ordinal", "t"])
def test_kept_smooths_track_mgcv(family, r_values):
    theirs, data = r_values["smooths"][family], table(1500)
    data["time"] += data["share"] / 3  # mgcv treats ties in another way.
    effect = (
        model(family, "s(a, keep=True) + b", data).fit().effect("s(a)", np.arange(-0.9, 1, 0.3))
    )
    assert (np.abs(effect["estimate"] - theirs["estimate"]) < 0.4 * np.array(theirs["se"])).all()
    assert_allclose((effect["upper"] - effect["lower"]) / 3.92, theirs["se"], rtol=0.2)


@families
def test_everything_works_and_survives_saving(family, data, tmp_path):
    results = model(family, "s(a) + s(b) + s(c) + g", data).fit()
    assert {"s(a)", "s(b)"} <= set(results.active)
    assert (results.inference()["pvalue"][["s(a)", "s(b)"]] < 0.01).all()
    assert (results.stability(size=2, pairs=2)["frequency"][["s(a)", "s(b)"]] > 0.7).all()
    assert results.validate(table(seed=1)).scores.loc["explained", "lower"] > 0
    results.report(tmp_path / "report.html")
    results.save(tmp_path / "model")
    loaded = am.load(tmp_path / "model")
    assert str(loaded.summary(exp=True)) == str(results.summary(exp=True))
    assert loaded.effect("s(a)").equals(results.effect("s(a)"))
    frames = (each.get_prediction(data).summary_frame() for each in (loaded, results))
    pd.testing.assert_frame_equal(*frames)


@pytest.mark.parametrize("family", ["cox", "ordinal", "t"])
def test_terms_add_up_to_the_linear_predictor(family, data):
    results = model(family, "s(a) + year + g + offset(c)", data).fit()
    total = results.predict(data, "terms").sum(axis=1) + results.params.get("Intercept", 0)
    assert_allclose(total, results.predict(data, "linear"), atol=1e-9)


@families
def test_a_weight_of_zero_drops_a_row(family, data):
    weighted = model(family, "s(a) + b", data, weights=1.0 * (data.index >= 50)).fit()
    dropped = model(family, "s(a) + b", data[50:]).fit()
    assert_allclose(weighted.predict(data), dropped.predict(data), atol=1e-8)


@families
def test_a_pair_is_found(family):
    data = table(800)
    data["c"] = data["b"] * np.sign(data["d"])  # So that the effect of b is one of c and d.
    results = model(family, "s(a) + s(c) + s(d) + ti(.)", data).fit()
    assert "ti(c, d)" in results.active
    assert results.plot("ti(c, d)").axes


@pytest.mark.parametrize("family", ["multinomial", "ordinal", "t"])
def test_dask_gives_the_fit_in_memory(family, monkeypatch, tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr("addmod.data.distributed.survey.SAMPLE_ROWS", 400)
    data = table(1200)
    here, there = (
        model(family, "a + b + g", each).fit() for each in (data, dd.from_pandas(data, 3))
    )
    assert not there.training.rows.complete
    assert_allclose([there.params, there.bse], [here.params, here.bse], atol=1e-4)
    there.save(tmp_path / "model")
    assert_allclose(am.load(tmp_path / "model").predict(data), here.predict(), atol=1e-4)


def test_what_does_not_add_over_rows_is_refused(data):
    dd = pytest.importorskip("dask.dataframe")
    with pytest.raises(am.OptionError, match="needs all rows at once"):
        model("cox", "a", dd.from_pandas(data, 3))
    with pytest.raises(am.OptionError, match="no multinomial family"):
        am.rkhs("kind ~ s(a)", data, family="multinomial")
