import numpy as np
import pytest

import addmod as am
from tests.pairs.designs import table


@pytest.fixture(scope="module")
def results():
    data, noise = table(1200, 3, correlation=0.8)
    data["month"] = [f"m{at % 12:02}" for at in range(1200)]
    slope = (data.g == "a") + (data.month < "m06")
    data["y"] = data.x0 * data.x1 + data.x2 * slope + (data.g == "b") * (data.h == "u") + noise / 3
    formula = "y ~ s(.) + ti(x0, x1) + ti(g, x2) + ti(g, h) + ti(x2, month)"
    return am.spam(formula, data).fit()


def test_a_map_has_a_colour_bar_and_is_blank_away_from_the_data(results, tmp_path):
    results.save(tmp_path / "pairs.addmod")
    for each in results, am.load(tmp_path / "pairs.addmod"):
        panel, bar = each.plot("ti(x0, x1)").axes
        assert bar.get_label() == "<colorbar>"
        corners = np.vstack([path.vertices for path in panel.collections[0].get_paths()])
        assert 1 < np.abs(np.diff(corners)).max() < 3.2


def test_a_factor_margin_gives_a_curve_for_each_level(results):
    for mains in False, True:
        (panel,) = results.plot("ti(g, x2)", mains=mains).axes
        lines = {line.get_label(): line for line in panel.lines if line.get_label() in "abc"}
        assert panel.get_xlabel() == "x2" and list(lines) == ["a", "b", "c"]
        x, y = lines["a"].get_xydata()[30]
        assert y == pytest.approx(
            results.effect("ti(g, x2)", [("a", x)], mains=mains)["estimate"][0]
        )


def test_two_factors_give_points_and_many_levels_give_tiles(results):
    (points,) = results.plot("ti(g, h)").axes
    assert [text.get_text() for text in points.get_xticklabels()] == list("uvwz")
    assert results.plot("ti(x2, month)").axes[0].images[0].get_array().shape[0] == 12


def test_a_pair_with_its_main_effects_is_the_sum_of_the_three(results):
    at = {"x0": [0.0, 1.0], "x1": [0.5, 0.5]}
    parts = [results.effect(name, at[name])["estimate"] for name in at]
    total = sum(parts) + results.effect("ti(x0, x1)", at)["estimate"]
    np.testing.assert_allclose(results.effect("ti(x0, x1)", at, mains=True)["estimate"], total)
    with pytest.raises(am.OptionError, match="is for a pair"):
        results.effect("x0", mains=True)
