"""Untidy tables and awkward covariates, through every kind of model."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import addmod as am
from addmod.errors import DataWarning
from tests.models import ADDITIVE, KINDS, REGRESSIONS, answer, chosen, fit, pose, table, truth

DATA = table()
every_kind = pytest.mark.parametrize("kind", KINDS)
additive = pytest.mark.parametrize("kind", ADDITIVE)


def assert_finds_the_signal(results, data):
    if results.kind == "cca":
        assert "s(a)" in results.active
        assert results.correlations[1] > 0.85
    else:
        assert {"s(a)", "s(b)"} <= chosen(results)
        assert np.abs(answer(results, data) - truth(DATA)).median() < 0.12


@every_kind
def test_one_mask_serves_gaps_in_different_rows_under_a_repeated_index(kind):
    data = DATA.set_axis(DATA.index // 4)
    data.iloc[3, 4] = data.iloc[8, 0] = np.nan
    data.iloc[3, 0] = 50.0  # would move the knots, if its row were kept for them
    results = fit(kind, data, missing="drop")
    assert_allclose(answer(results, DATA), answer(fit(kind, data.dropna()), DATA), atol=1e-9)
    assert re.search(r"(?i)dropped[^:]*:\s+2\b", str(results.summary()))


@every_kind
def test_many_slightly_incomplete_columns_keep_their_rows(kind):
    rng = np.random.default_rng(1)
    noise = pd.DataFrame(rng.normal(size=(200, 150))).add_prefix("x")
    data = DATA.join(noise.mask(rng.random(noise.shape) < 0.01))
    right, worst = "." if kind == "graph" else "s(.)", data.isna().sum().idxmax()
    remedy = "pairwise" if kind == "graph" else "level"
    with pytest.raises(am.DataError, match=rf"(?s)'{worst}'.*{remedy}"):
        pose(kind, data, right, missing="drop")
    results = fit(kind, data, right, missing=remedy)
    assert results.nobs == 200
    if kind == "graph":
        assert frozenset("az") in chosen(results)
    else:
        assert_finds_the_signal(results, data)


@additive
def test_a_missing_value_has_the_level_of_its_rows(kind):
    gaps = DATA.index % 4 == 0
    data = DATA.assign(c=DATA.c.mask(gaps), y=DATA.y + 4 * gaps, d=np.nan)
    results = fit(kind, data, missing="level")
    assert "s(c)" in results.active and "s(d)" not in results.active
    jump = (answer(results, data) - answer(results, data.assign(c=DATA.c)))[gaps].mean()
    assert jump > 0.5 if kind == "cca" else jump == pytest.approx(4, abs=0.25)


@every_kind
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda d: d.assign(c=d.c.map("{:.2f}".format).str.replace(".", ",")), r"'c'.*\d,\d"),
        (lambda d: d.assign(c=d.c.map(" {:.2f} ".format)), "'c' holds numbers as text"),
        (lambda d: d.assign(c=d.c.astype(str).mask(d.index == 5, "n/a")), "'c'.*'n/a'"),
        (lambda d: d.assign(c=d.c.mask(d.index == 17, -np.inf)), r"c.*row 17"),
    ],
)
def test_an_unusable_column_is_named(kind, spoil, cause):
    with pytest.raises(am.DataError, match=cause):
        pose(kind, spoil(DATA), "." if kind == "graph" else "s(.)")


@every_kind
def test_the_dot_passes_over_identifiers_and_the_summary_names_them(kind):
    right = "." if kind == "graph" else "s(.)"
    data = DATA.assign(gone=np.nan, id=DATA.index + 1, who=[f"p{i}q" for i in DATA.index])
    results = fit(kind, data, right)
    assert_allclose(answer(results, DATA), answer(fit(kind, DATA, right), DATA))
    said = " ".join(str(results.summary()).split())
    assert "an identifier: 'id', 'who'" in said and "empty: 'gone'" in said


@additive
def test_gaps_under_the_dot_keep_their_rows_by_default(kind):
    results = fit(kind, DATA.assign(c=DATA.c.mask(DATA.index < 9)), "s(.)")
    assert results.nobs == 200
    said = "add nothing to the score" if kind == "cca" else "level of their own"
    assert f"{said} in 'c'" in " ".join(str(results.summary()).split())


@additive
def test_an_unseen_level_is_the_average_one(kind):
    g = np.resize(["u", "v", "v", "w"], 200)
    data = DATA.assign(g=g, y=DATA.y + 3 * (g == "u"))
    results = fit(kind, data, "s(a) + s(b) + s(g)")
    assert "s(g)" in results.active
    with pytest.warns(DataWarning, match="'new'") as caught:
        unseen = answer(results, data.assign(g="new"))
    assert "tests" in caught[0].filename
    each = [answer(results, data.assign(g=level)) for level in "uvvw"]
    assert_allclose(unseen, np.mean(each, axis=0), atol=1e-6)


@additive
@pytest.mark.parametrize(
    ("right", "advice"),
    [
        ("s(colur)", "colour"),
        ("s(a) + b*b", r"\*\*"),
        ("s(a) + b^2", r"\*\*"),
        ("s(log(colour))", r"log\(colour\).*row 0"),
    ],
)
def test_a_mistake_in_the_formula_gets_advice(kind, right, advice):
    with pytest.raises(am.AddmodError, match=advice):
        pose(kind, DATA.assign(colour=np.arange(200)), right)


@every_kind
def test_names_and_dtypes_change_nothing_and_the_table_is_left_alone(kind):
    plain = DATA.assign(a=(DATA.a * 500).round(), c=(DATA.c > 0) * 1.0, d=(DATA.d * 99).round())
    dressed = plain.assign(
        a=pd.Timestamp("2020-01-01") + pd.to_timedelta(plain.a, unit="D"),
        b=plain.b.astype("Float64"),
        c=plain.c.astype("boolean"),
        d=plain.d.astype("Int8"),
        unused=[object()] * 200,
    ).rename(columns={"b": "größe (m²)"})
    kept = dressed.copy()
    right = "a + `größe (m²)` + c + d + y + z"
    results = fit(kind, dressed, right if kind == "graph" else "s(a)+s(`größe (m²)`)+s(c)+s(d)")
    assert_allclose(answer(results, dressed), answer(fit(kind, plain), plain), atol=1e-3)
    pd.testing.assert_frame_equal(dressed, kept)
    dates = results.sample(3)["a"] if kind == "graph" else results.effect("s(a)")["x"]
    assert dates.dtype.kind == "M"


@additive
def test_few_distinct_values_lower_the_basis(kind):
    steps = {"one": 1.0, "two": np.sign(DATA.c), "three": np.round(1.4 * DATA.d)}
    data = DATA.assign(**steps, lone=DATA.index == 5)
    data["y"] = data.z + 2 * data.two + 3 * data.three**2 + 0.1 * data.y
    results = fit(kind, data, "s(a) + s(one) + s(two) + s(three) + s(I(1 * lone))")
    assert results.norms["s(one)"] == 0
    assert {"s(two)", "s(three)"} <= chosen(results)
    if kind != "cca":
        assert np.std(answer(results, data) - data.y) < 0.5
        assert re.search("(?i)constant|one value", str(results.summary()))


def outlier(x):
    return x.mask(x.index == 0, 1e9)


@additive
@pytest.mark.parametrize(
    "change",
    [
        {"a": outlier(DATA.a)},
        {"c": -outlier(DATA.c)},
        {"a": np.tan(1.57 * DATA.a), "b": np.exp(8 * DATA.b)},
        {"c": DATA.c * (DATA.c > 0.8), "d": DATA.d.round()},
        {"a": DATA.a + 1e9},
        {"a": DATA.a * 1e150, "b": DATA.b * 1e-150},
    ],
    ids=["outlier", "idle outlier", "heavy tails", "zeros and ties", "far from zero", "units"],
)
def test_awkward_covariates_keep_their_curves(kind, change):
    data = DATA.assign(**change)
    assert_finds_the_signal(fit(kind, data), data)


@additive
@pytest.mark.parametrize("right", ["s(g)", "g", "s(c, by=g)", "c + twice", "a"])
def test_rare_levels_and_aliased_terms_are_harmless(kind, right):
    g = np.where(DATA.index == 7, "rare", np.resize(["u", "v"], 200))
    data = DATA.assign(g=g, twice=2 * DATA.c)
    right = "s(g)" if (kind, right) == ("cca", "g") else right  # CCA takes factors inside s() only.
    results = fit(kind, data, f"s(a) + s(b) + {right}")
    assert_finds_the_signal(results, data)
    assert "nan" not in str(results.summary()).split()


@pytest.mark.parametrize("kind", REGRESSIONS)
def test_near_copies_converge_and_are_flagged(kind):
    data = DATA.assign(c=DATA.a + 0.13 * DATA.c)
    assert data.a.corr(data.c) > 0.99
    results = fit(kind, data)
    assert results.converged
    assert np.abs(answer(results, data) - truth(data)).median() < 0.12
    assert "High concurvity" in str(results.summary())
    assert results.concurvity()["with_nearest"].max() > 0.8


@every_kind
@pytest.mark.parametrize("rows", [0, 1, 2, 5, 16])
def test_few_rows_give_a_finite_fit_or_a_refusal(kind, rows):
    if rows < {"graph": 3, "cca": 15, "cram": 5}.get(kind, 2):
        with pytest.raises(am.AddmodError, match=r"row|one value"):
            fit(kind, DATA.head(rows))
    else:
        assert np.isfinite(answer(fit(kind, DATA.head(rows)), DATA)).all()


@pytest.mark.parametrize(
    "first",
    [
        np.arange(200),
        np.arange(1, 201),
        np.arange(200) * 7 % 60 + 18,
        np.resize([0, 1, 1], 200),
        ["u", "v"] * 100,
    ],
    ids=["from zero", "numbering", "ages", "flags", "labels"],
)
@pytest.mark.parametrize("ending", [",", ",,"])
def test_rows_that_end_in_a_separator_are_not_fitted_one_column_off(first, ending):
    header, *rows = DATA.assign(e=first)[list("eyabcd")].to_csv(index=False).splitlines()
    shifted = pd.read_csv(io.StringIO("\n".join([header, *(row + ending for row in rows)])))
    with pytest.raises(am.DataError, match="index_col=False"):
        am.spam("y ~ s(a)", shifted)


def test_an_empty_last_column_of_selected_or_named_rows_is_no_sign_of_a_shift():
    data = DATA.assign(notes=np.nan)
    shuffled, stacked = data.sample(90, random_state=0), pd.concat([data, data])
    for rows in data.rename_axis("row"), data[data.c > 0], shuffled, stacked:
        assert am.spam("y ~ s(a)", rows).fit(lam=0.1).nobs == len(rows)


@pytest.mark.parametrize("smoother", ["kernel", "loclin"])
def test_an_outlier_does_not_set_the_bandwidth(smoother):
    data = DATA.assign(a=outlier(DATA.a))
    results = fit("spam", data, f's(a, bs="{smoother}") + s(b)')
    assert np.abs(answer(results, data) - truth(DATA)).median() < 0.2


def test_the_summary_and_report_say_what_was_left_out(tmp_path):
    results = fit("spam", DATA.assign(g="u", a=DATA.a.mask(DATA.index < 3)), "s(a) + s(g)")
    assert "having one value: s(g)" in str(results.summary())
    results.report(tmp_path / "fit.html")
    assert "Rows left out: 3 (missing)" in (tmp_path / "fit.html").read_text(encoding="utf-8")
