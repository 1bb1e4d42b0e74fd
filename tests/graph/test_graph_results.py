import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist

import addmod as am

SAVED = Path(__file__).parents[1] / "saved" / "graph.addmod"
ODD_NAMES = ["<b>R&D</b> 5%_{x}", "=1+1", "$x$"]


@pytest.fixture(scope="module")
def frame(chain):
    return np.exp(chain(200, 8))


@pytest.fixture(scope="module")
def results(frame):
    return am.graph("~ .", frame).fit()


def test_edges_partial_correlations_and_the_network_agree(results):
    precision, partial = results.precision, results.partial_correlation
    scale = np.sqrt(np.diag(precision))
    np.testing.assert_allclose(partial, 2 * np.eye(8) - precision / np.outer(scale, scale))
    network = results.to_networkx()
    assert network.number_of_edges() == results.n_edges == np.count_nonzero(np.triu(partial, 1))
    assert dict(network.degree) == results.nodes["degree"].to_dict()
    assert results.edges["partial_correlation"].abs().is_monotonic_decreasing
    for source, target, value in results.edges.itertuples(index=False):
        assert (
            partial.loc[source, target] == network[source][target]["partial_correlation"] == value
        )


def test_results_cannot_be_changed(results):
    before = str(results.summary())
    for table in (results.precision, results.edges, results.risk, results.search):
        table.iloc[0, -1] = 99
    with pytest.raises(AttributeError):
        results.lam = 1
    assert str(results.summary()) == before
    assert 99 not in results.precision.to_numpy()


def test_difference_and_compare_match_edges_by_name(frame):
    first = am.graph("~ x0 + x1 + x2 + x3", frame).fit(gamma=3)
    second = am.graph("~ x4 + x3 + x2 + x1", frame).fit(gamma=3)
    table = first.difference(second).set_index(["source", "target"])
    assert table["status"].to_dict() == {
        ("x1", "x2"): "both",
        ("x2", "x3"): "both",
        ("x0", "x1"): "first",
        ("x3", "x4"): "second",
    }
    assert table.loc[("x0", "x1"), "partial_correlation_second"] == 0
    assert str(am.compare([first, second])).count("x1 – x2") == 1
    legend = first.plot_difference(second, names=("a", "b")).axes[0].get_legend()
    assert [text.get_text() for text in legend.texts] == ["both (2)", "only a (1)", "only b (1)"]


@pytest.mark.parametrize("options", [{}, {"criterion": "stars"}, {"criterion": "cv"}, {"lam": 9}])
@pytest.mark.parametrize("method", ["kendall", "pearson"])
def test_saving_and_pickling_change_nothing(frame, tmp_path, method, options):
    fitted = am.graph("~ . - x0 + log(x0)", frame, method=method).fit(**options)
    fitted.save(tmp_path / "graph")
    for copy in am.load(tmp_path / "graph"), pickle.loads(pickle.dumps(fitted)):
        assert str(copy.summary()) == str(fitted.summary())
        assert copy._methods() == fitted._methods()
        for call in (
            lambda fit: fit.edges,
            lambda fit: fit.risk,
            lambda fit: fit.transform(frame),
            lambda fit: fit.logpdf(frame).to_frame(),
            lambda fit: fit.sample(20),
            lambda fit: fit.transformations(),
        ):
            pd.testing.assert_frame_equal(call(copy), call(fitted), check_exact=True)


def test_a_saved_graph_holds_no_observation(chain, tmp_path):
    frame = chain(20_000, 3)
    am.graph("~ .", frame).fit().save(tmp_path / "graph")
    assert (tmp_path / "graph").stat().st_size < 10_000
    assert not np.isin(am.load(tmp_path / "graph")._margins.knots, frame).any()


def test_a_file_from_the_first_release_still_loads():
    """It holds am.graph("~ . - species - island", penguins).fit()."""
    loaded, penguins = am.load(SAVED), am.datasets.load("penguins")
    assert loaded.n_edges == 14
    assert loaded.logpdf(penguins).mean() == pytest.approx(-17.9131925)
    assert "Nonparanormal graph" in str(loaded.summary())


def test_odd_names_show_as_typed(chain, tmp_path):
    fitted = am.graph("~ .", chain(100, 3).set_axis(ODD_NAMES, axis=1)).fit()
    assert all(name in str(fitted.summary()) for name in ODD_NAMES)
    texts = [text.get_text() for text in fitted.plot(dict.fromkeys(ODD_NAMES, "$")).axes[0].texts]
    assert texts == [name.replace("$", r"\$") for name in ODD_NAMES]
    fitted.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;R&amp;D" in page
    assert "<b>R&D" not in page


def test_an_empty_graph_can_be_shown_and_reported(frame, results, tmp_path):
    model = am.graph("~ .", frame, method="pearson")
    empty = model.fit(lam=2)
    assert list(empty.edges) == ["source", "target", "partial_correlation"]
    assert "No edge" in str(empty.summary())
    assert set(results.difference(empty)["status"]) == {"first"}
    assert empty.difference(empty).empty
    assert not model.path([2]).plot().axes[0].lines
    empty.report(tmp_path / "report.html")


def test_the_layout_is_seeded_keeps_nodes_apart_and_neighbours_near(chain):
    fitted = am.graph("~ .", chain(300, 90)).fit()
    layout = fitted.layout()
    pd.testing.assert_frame_equal(layout, fitted.layout())
    assert not layout.equals(fitted.layout(seed=1))
    assert pdist(layout).min() > 0.5
    assert np.diagonal(cdist(layout, layout), 1).mean() < pdist(layout).mean() / 4


def test_groups_may_be_keyed_or_listed(results):
    keyed = {f"x{i}": "ab"[i % 2] for i in reversed(range(8))}
    for groups in (keyed, pd.Series(keyed), list("abababab")):
        first = results.plot(groups).axes[0].collections[0]
        assert first.get_label() == "a"
        np.testing.assert_allclose(first.get_offsets(), results.layout()[::2])
    for groups in (["a"], {"y": "a"}, "sector"):
        with pytest.raises(am.OptionError, match="groups"):
            results.plot(groups)


def test_plots_draw_their_tables_on_the_given_axes(results):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 3)
    assert results.plot(ax=axes[0]) is results.plot_risk(ax=axes[1]) is figure
    assert results.path.plot(ax=axes[2]) is figure
    np.testing.assert_array_equal(axes[1].lines[0].get_ydata(), results.risk["ebic"])
    curve = results.plot_transformations("x2").axes[0].lines[-1].get_xydata()
    np.testing.assert_array_equal(curve, results.transformations("x2")[["value", "score"]])


def test_only_negative_edges_are_dashed_and_weak_ones_fade_or_go(chain):
    frame = chain(400, 5) * [1, -1, 1, 1, 1]
    fitted = am.graph("~ .", frame.assign(x5=frame.x4 + 3 * chain(400, 1, seed=1).x0)).fit(gamma=1)
    weights, ax = fitted.edges["partial_correlation"][::-1], fitted.plot().axes[0]
    lines = ax.collections[-1]
    assert [dashes is not None for _, dashes in lines.get_linestyles()] == list(weights < 0)
    assert (np.diff(lines.get_linewidths()) > 0).all()
    assert {"positive", "negative"} < {text.get_text() for text in ax.get_legend().texts}
    shown = fitted.plot(minimum=0.4).axes[0].collections[-1].get_segments()
    assert 0 < len(shown) == (weights.abs() >= 0.4).sum() < len(weights)
    others = fitted.plot_difference(am.graph("~ .", frame).fit(lam=9)).axes[0].collections[1:]
    assert all(dashes is None for each in others for _, dashes in each.get_linestyles())
