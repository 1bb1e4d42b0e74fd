import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import addmod as am


class Averages:
    def smooth(self, x, y, weights):
        kernel = np.exp(-(((x[:, None] - x) / 0.4) ** 2)) * weights
        return kernel @ y / kernel.sum(axis=1, keepdims=True)


def draw_everything(results, folder):
    assert "Held out" in str(results.summary())
    results.report(folder / "report.html")
    results.save(folder / "fit.addmod")
    loaded = am.load(folder / "fit.addmod")
    assert str(loaded.summary()) == str(results.summary())
    assert loaded.plot().axes
    return loaded


def test_effects_add_up_to_the_scores(fitted, linked):
    for name, scores in zip("yx", fitted.transform(linked)):
        for component in 1, 2:
            columns = linked.filter(like=name)
            parts = [fitted.effect(c, linked[c], component=component).estimate for c in columns]
            np.testing.assert_allclose(sum(parts), scores[component], atol=1e-10)
            norms = fitted.component_norms[component][[f"s({c})" for c in columns]]
            np.testing.assert_allclose(np.std(parts, axis=1), norms, atol=1e-10)


def test_new_rows_score_as_in_the_whole_frame(fitted, linked):
    whole = fitted.transform()
    rows = linked.iloc[[5, 3, 3], ::-1].drop(columns="x5").assign(spare="a")
    for part, full in zip(fitted.transform(rows), whole):
        pd.testing.assert_frame_equal(part, full.loc[rows.index])
    alone = fitted.scores(linked.filter(like="x")[:1], side="right")
    np.testing.assert_allclose(alone, whole.right[:1])


def test_a_missing_value_spoils_its_own_side_and_row(fitted, linked):
    left, right = fitted.transform(linked[:3].assign(x2=[0.0, np.nan, 1.0]))
    assert left.notna().all().all()
    assert right[1].isna().tolist() == [False, True, False]


def test_curves_stay_level_beyond_the_data(fitted, linked):
    far = fitted.effect("x2", [linked.x2.max(), 1e6]).estimate
    assert far[0] == far[1]
    assert np.isnan(fitted.effect("x2", [1e6], extrapolate="nan").estimate[0])


def test_dropped_rows_are_counted_and_keep_their_place(model, linked):
    data = linked.set_axis([0] * 200).assign(x0=np.where(np.arange(200) < 4, np.nan, linked.x0))
    results = model(data, missing="drop").fit(1)
    assert "4 missing" in str(results.summary())
    assert results.transform().left[1].isna().tolist() == [True] * 4 + [False] * 196
    assert model(data, missing="level").fit().transform().right.notna().all().all()


@pytest.mark.parametrize("adjust", [None, "z"])
def test_values_that_are_missing_together_are_no_link(model, blocks, adjust):
    data = blocks(300, 3).assign(z=lambda d: d.x1 + np.sin(np.arange(300)))
    data.loc[:59, ["y0", "x0"]] = np.nan
    assert model(data, missing="level", adjust=adjust).fit().correlations[1] > 0.9
    assert model(data, adjust=adjust).fit().correlations[1] < 0.2
    results = model(data.assign(y0=data.x0**2 + data.y0 / 3), adjust=adjust).fit()
    assert results.nobs == 300 and "add nothing to the score" in str(results.summary())
    assert results.effect("x0", [np.nan]).estimate[0] == pytest.approx(0, abs=1e-9)
    left, right = results.transform(data.assign(y0=data.x0**2 + data.y0 / 3))
    assert left[1].corr(right[1]) == pytest.approx(results.training_correlations[1])
    assert results.correlations[1] > 0.9


@pytest.mark.parametrize(
    "term",
    [
        's(x0, bs="kernel")',
        's(x0, bs="loclin")',
        's(x0, bs="cc")',
        "s(x0, bs=mine)",
        "s(x0, k=6, fx=True)",
        "s(x0, by=side)",
        "s(bins)",
        "s(date)",
        "ti(x0, copy)",
    ],
)
def test_every_smoother_finds_a_curve(blocks, term, tmp_path):
    data = blocks(200, 2).assign(y0=lambda d: np.cos(1.5 * d.x0) + 0.15 * d.y0)
    data = data.assign(
        side=np.where(data.x1 > 0, "a", "b"),
        bins=pd.qcut(data.x0, 12, labels=list("abcdefghijkl")),
        date=pd.Timestamp("2020-01-01") + pd.to_timedelta(100 * data.x0, "D"),
        copy=data.x0 + 0.1 * data.y1,
    )
    results = am.cca(f"s(y0) ~ {term} + s(x1)", data, context={"mine": Averages()}).fit()
    assert results.correlations[1] > 0.85
    assert "s(x1)" not in results.active
    assert results.plot().axes
    results.save(tmp_path / "fit.addmod")
    loaded = am.load(tmp_path / "fit.addmod")
    pd.testing.assert_frame_equal(loaded.transform(data).right, results.transform().right)


def test_a_kept_term_is_never_dropped(linked):
    built = am.cca("s(y1) ~ s(x2) + s(x4) + s(x5, keep=True)", linked)
    for results in built.fit(), built.fit(1), built.fit(1, relax=1), built.fit((1, 0)):
        assert "s(x5)" in results.active


@pytest.mark.parametrize("relax", [0, 1])
def test_a_bound_that_empties_a_side_gives_zeros(model, linked, relax, tmp_path):
    results = model(linked).fit((0, 2), relax=relax, n_components=2)
    assert results.active == []
    assert results.correlations.tolist() == results.training_correlations.tolist() == [0, 0]
    assert not np.any(draw_everything(results, tmp_path).transform(linked))


def test_paths_from_zero_to_infinity_are_drawn(model, linked):
    path = model(linked).path([0, 1, np.inf])
    for figure, last in (path.plot(), 3), (path.at(np.inf).plot_risk(), 1):
        figure.canvas.draw()
        labels = [label.get_text() for label in figure.axes[0].get_xticklabels()]
        assert labels == ["0", "1", "inf"][-last:]


def test_constant_tied_and_repeated_columns_fit(model, linked):
    data = linked.assign(x1=3.0, x3=linked.x2, x5=(linked.x5 > 1.3) * linked.x5, y0=linked.y0 > 0)
    for results in model(data).fit(), model(data).fit(1), model(data, constraint="max").fit():
        assert results.correlations[1] > 0.7
        assert "Zero, having one value: 's(x1)'" in str(results.summary())


def test_saving_and_pickling_change_nothing(fitted, linked, tmp_path):
    loaded = draw_everything(fitted, tmp_path)
    for copy in loaded, pickle.loads(pickle.dumps(fitted)):
        pd.testing.assert_frame_equal(copy.transform(linked).left, fitted.transform(linked).left)
        pd.testing.assert_frame_equal(copy.effect("x4"), fitted.effect("x4"))
        pd.testing.assert_frame_equal(copy.risk, fitted.risk)
    with pytest.raises(am.DataError, match="no training rows"):
        loaded.permutation_test()


def test_a_file_of_the_first_format_loads():
    loaded = am.load(Path(__file__).parents[1] / "saved" / "cca.addmod")
    left, right = loaded.transform(am.datasets.load("penguins"))
    assert left[1].corr(right[1]) > 0.9
    assert loaded.loadings.direction[1]["s(bill_depth)"] == "falling"
    with pytest.raises(am.DataError, match="Fit it again"):
        loaded.conf_int()


def test_loadings_give_directions_and_both_correlations(blocks):
    data = blocks(600, 4).clip(-2.5, 2.5)
    data["y0"] = data.x0**2 - 2 * data.x1 + 2 * np.cos(data.x2) + np.sin(3 * data.x3) + data.y0 / 5
    results = am.cca("y0 ~ s(x0) + s(x1) + s(x2) + s(x3)", data).fit()
    table = results.loadings.loc[1]
    expected = {"y0": "rising", "s(x0)": "valley", "s(x1)": "falling", "s(x2)": "peak"}
    assert table.direction.to_dict() == expected | {"s(x3)": "wavy"}
    assert "falling" in str(results.summary())
    left, right = results.transform()
    curve = results.effect("x1", data.x1).estimate
    assert table.loading["s(x1)"] == pytest.approx(curve.corr(right[1]))
    assert table.cross_loading["s(x1)"] == pytest.approx(curve.corr(left[1]))


def test_scores_are_coloured_by_a_column(model, linked):
    data = linked.assign(kind=np.where(linked.x2 > 0, "$a$", "b"), dose=np.sin(np.arange(200)))
    data.loc[:4, "x0"], data.loc[5:6, "kind"] = np.nan, None
    results = model(data, missing="drop").fit(1)
    ax = results.plot_scores(color="kind").axes[0]
    assert [text.get_text() for text in ax.get_legend().texts] == ["missing", r"\$a\$", "b"]
    shown = results.transform().left[1][data.kind == "b"].dropna()
    np.testing.assert_allclose(ax.collections[2].get_offsets()[:, 1], shown)
    assert results.plot_scores(data[50:], color="dose").axes[1].get_ylabel() == "dose"
    with pytest.raises(am.DataError, match="Did you mean kind"):
        results.plot_scores(color="kinds")
    with pytest.raises(am.OptionError, match="3 values for 200 rows"):
        results.plot_scores(color=[1, 2, 3])


def test_results_do_not_change(fitted):
    before = str(fitted.summary())
    for output in fitted.correlations, fitted.bounds, fitted.fold_correlations, fitted.norms:
        output.iloc[0] = 0.0
    assert str(fitted.summary()) == before
    with pytest.raises(AttributeError):
        fitted.correlations = None


def test_compare_aligns_terms(model, linked, fitted):
    table = str(am.compare([fitted, model(linked).fit(1)]))
    assert "s(x4)" in table
    assert f"{fitted.correlations[2]:.3f}" in table


def test_names_show_as_typed(linked, tmp_path):
    data = linked.rename(columns={"y1": "<b>R&D</b> 5%_{x}", "x2": "$x$"})
    results = am.cca("s(`<b>R&D</b> 5%_{x}`) ~ s(`$x$`) + s(x0)", data).fit()
    draw_everything(results, tmp_path)
    assert "<b>R&D" not in (tmp_path / "report.html").read_text()
    assert results.plot().axes[1].get_xlabel() == r"\$x\$"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bound": -1}, "at least 0"),
        ({"bound": np.nan}, "at least 0"),
        ({"bound": [1, 2, 3]}, "use path"),
        ({"relax": 0.5}, "0 or 1"),
        ({"n_components": 0}, "at least 1"),
        ({"n_components": 7}, "at most 6"),
        ({"folds": 2}, "at least 3"),
        ({"folds": 30}, "limit is 20"),
        ({"folds": 100}, "too few"),
        ({"folds": np.arange(200) % 2}, "at least 3 folds"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_options_are_named(linked, options, message):
    with pytest.raises(am.AddmodError, match=message):
        am.cca('matches("^y") ~ matches("^x")', linked).fit(**options)


def test_bad_models_and_requests_are_named(model, linked, fitted):
    with pytest.raises(am.OptionError, match="'sum', 'max'"):
        model(linked, constraint="l1")
    with pytest.raises(am.DataError, match="left side does not vary"):
        am.cca("s(y0) ~ s(x0)", linked.assign(y0=1.0))
    with pytest.raises(am.OptionError, match="larger n_components"):
        fitted.effect("x2", component=3)
    with pytest.raises(am.OptionError, match="not a smooth term"):
        fitted.plot("s(z)")
