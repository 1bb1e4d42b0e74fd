"""Every family and every kind of term, each with some settings and a source of data."""

import re
from dataclasses import replace

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose

import addmod as am
from addmod.families.registry import FAMILIES
from tests.combinations.cases import RESPONSES, SETTINGS, SOURCES, TERMS, Case

W, F, M, C = SETTINGS  # weights, offset, missing values, clusters
CASES = [
    Case("gaussian", ("crossed",), (W, M)),
    Case("gaussian", ("search",), (F, C), "polars"),
    Case("gaussian", ("kernel", "large factor"), (W,)),
    Case("gaussian", ("factor", "smooth"), (W, F, M), method="rkhs"),
    Case("t", ("random slope",), (F,)),
    Case("t", ("surface",), (W, C)),
    Case("binomial", ("shape", "cyclic"), (F, M), "dask"),
    Case("binomial", ("keep",), (C,), "polars", "rkhs"),
    Case("quasibinomial", ("random curve",)),
    Case("poisson", ("pair with factor",), (W, F, M)),
    Case("quasipoisson", ("by factor",), (W, C), "dask"),
    Case("negative_binomial", ("random intercept",), (F, M), "polars"),
    Case("gamma", ("large parametric factor",), (W,)),
    Case("inverse_gaussian", ("by number",), (F, C)),
    Case("tweedie", ("te",), (W, M)),
    Case("cox", ("parametric", "cyclic"), (W, F, C)),
    Case("cox", ("pair",), (M,), "polars"),
    Case("multinomial", ("factor", "keep"), (W, M, C)),
    Case("ordinal", ("by factor",), (W, F)),
    Case("ordinal_probit", ("shape",), (M, C)),
]
BAND = ["estimate", "lower", "upper"]


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module", params=CASES, ids=str)
def fitted(request):
    case = request.param
    table = case.table()
    with dask.config.set(scheduler="synchronous"):
        return case, table, case.fit(table)


def answers(results, table):
    new = table.dropna().head(30)
    base = new.assign(x=new["x"].iloc[0])
    return {
        "linear": results.predict(new, which="linear"),
        "intervals": results.get_prediction(new).summary_frame().select_dtypes("number"),
        "contrast": results.contrast(new, base)[BAND],
    }


def assert_same(found, expected, tolerance):
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=tolerance, atol=tolerance, err_msg=name)


def test_the_cases_cover_everything():
    assert {case.family for case in CASES} == set(RESPONSES)
    assert {term for case in CASES for term in case.terms} == set(TERMS)
    assert {case.source for case in CASES} == set(SOURCES)
    assert {kind.name for kind in FAMILIES.values()} <= set(RESPONSES)


def test_answers_are_numbers_that_agree(fitted):
    case, table, results = fitted
    assert results.converged
    assert all(np.isfinite(each).all(axis=None) for each in answers(results, table).values())
    assert not re.search(r"\b(nan|inf)\b", str(results.summary(inference=True)))
    for label in results.labels:
        estimate, lower, upper = results.effect(label)[BAND].to_numpy().T
        assert (lower <= estimate + 1e-9).all()
        assert (estimate <= upper + 1e-9).all()

    new = table.dropna().head(30)
    linear = results.predict(new, which="linear")
    assert_allclose(results.predict(new.tail(1), which="linear"), linear.tail(1))
    if case.family != "multinomial":
        assert np.ptp(linear - results.predict(new, which="terms").sum(axis=1)) < 1e-9
        change = results.contrast(new, new.assign(x=0.0))["estimate"]
        assert_allclose(change, linear - results.predict(new.assign(x=0.0), "linear"), atol=1e-9)
        assert np.corrcoef(change, np.sin(2.5 * new["x"]))[0, 1] > 0.85


def test_a_loaded_model_gives_the_same_answers(fitted, tmp_path):
    _, table, results = fitted
    results.save(tmp_path / "fit.addmod")
    loaded = am.load(tmp_path / "fit.addmod")
    found, expected = answers(loaded, table), answers(results, table)
    if results.all_terms_fit is None:  # A wide fit makes each contrast from its rows.
        found["contrast"], expected["contrast"] = (
            each["contrast"]["estimate"] for each in (found, expected)
        )
    assert_same(found, expected, 1e-8)
    assert str(loaded.summary()) == str(results.summary())


def test_units_order_and_source_do_not_matter(fitted):
    case, table, results = fitted
    other = table.assign(x=1e5 * table["x"] + 3e6, a=1e-4 * table["a"], b=1e-4 * table["b"])
    shuffled = other.sample(frac=1, random_state=0).set_axis([7] * len(table))
    again = replace(case, source="pandas").fit(shuffled, reverse=True)
    assert set(again.active) == set(results.active)
    assert_same(answers(again, other), answers(results, table), 0.01)


# Drawing is slow, so these are one case for each class of results.
@pytest.mark.parametrize("case", [CASES[at] for at in (0, 9, 16, 17, 19)], ids=str)
def test_reports_have_their_figures(case, tmp_path):
    case.fit(case.table()).report(tmp_path / "report.html", validate=False)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "s(x)" in page
    assert page.count("<figure") >= 2


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (Case("cox", ("random intercept",)), "no random effects"),
        (Case("multinomial", ("random slope",)), "no random effects"),
        (Case("ordinal", ("random curve",)), "no random effects"),
        (Case("multinomial", ("smooth",), (F,)), "offset"),
        (Case("cox", ("smooth",), source="dask"), "Dask"),
        (Case("gaussian", ("kernel",), source="dask"), "Dask"),
        (Case("poisson", ("crossed",), source="dask"), "Dask"),
        (Case("gaussian", ("smooth",), source="dask", method="rkhs"), "Dask"),
        (Case("ordinal", ("smooth",), method="rkhs"), "am.spam"),
        (Case("gaussian", ("search",), method="rkhs"), "am.spam"),
        (Case("gaussian", ("surface",), method="rkhs"), "am.spam"),
        (Case("gaussian", ("shape",), method="rkhs"), "am.spam"),
        (Case("gaussian", ("shape", "surface")), "could undo it"),
        (Case("gamma", ("crossed", "large parametric factor")), "Keep one"),
        (Case("t", ("crossed", "random curve")), "Keep it in one"),
        (Case("poisson", ("by factor",), (M,)), "missing values"),
    ],
    ids=str,
)
def test_what_cannot_be_fitted_is_refused_by_the_constructor(case, cause):
    with pytest.raises(am.AddmodError, match=cause):
        case.model(case.table())
