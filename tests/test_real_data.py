"""Each public data set through its default model. Warnings are errors, as everywhere."""

import numpy as np
import pytest

import addmod as am

# formula, family, terms that any analysis finds, and the range of the deviance explained
REGRESSIONS = {
    "boston": ("medv ~ s(.) - black", "gaussian", "lstat rm", 0.78, 0.92),
    "spam": ("type ~ s(.)", "binomial", "remove george", 0.7, 0.92),
    "saheart": ("chd ~ s(.)", "binomial", "age", 0.12, 0.3),
    "bikeshare": ("bikers ~ s(.) - casual - registered", "poisson", "hr", 0.75, 0.9),
    "eyedata": ("trim32 ~ s(.)", "gaussian", "", 0.5, 0.95),
    "riboflavin": ("y ~ s(.)", "gaussian", "", 0.5, 0.99),
    "ozone": ("upo3 ~ s(.)", "gaussian", "sbtp", 0.68, 0.85),
    "wage": ("wage ~ s(.) - logwage", "gaussian", "age education", 0.3, 0.4),
    "california": ("median_house_value ~ s(.)", "gaussian", "median_income latitude", 0.65, 0.8),
}


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, "spam") for name in REGRESSIONS]
    + [(name, "rkhs") for name in ("boston", "saheart", "ozone", "wage", "california")],
)
def test_a_regression_finds_the_known_terms(real_data, name, kind):
    formula, family, known, least, most = REGRESSIONS[name]
    results = getattr(am, kind)(formula, real_data(name), family=family).fit()
    assert results.converged
    assert {f"s({column})" for column in known.split()} <= set(results.active)
    assert least < results.rsquared < most
    assert "nan" not in str(results.summary()).split()


def test_the_yeast_cycle_rests_on_four_curves(real_data):
    results = am.cram('matches("^alpha") ~ s(.)', real_data("yeast")).fit()
    assert results.converged
    squares = results.singular_values**2
    assert squares.head(4).sum() > 0.95 * squares.sum()


def test_the_arabidopsis_graph_is_sparse_and_the_same_for_logs(real_data):
    data = real_data("arabidopsis")
    raw, logged = (am.graph("~ .", each).fit() for each in (data, np.log(data)))
    assert 39 <= raw.n_edges <= 200
    assert raw.edges.equals(logged.edges)


def test_stocks_are_joined_within_their_sectors(real_data):
    edges = am.graph("~ .", np.log(real_data("sp500_prices")).diff().iloc[1:]).fit().edges
    sector = real_data("sp500_info").set_index("ticker")["sector"]
    within = edges["source"].map(sector) == edges["target"].map(sector)
    assert within.head(300).mean() > 0.9
