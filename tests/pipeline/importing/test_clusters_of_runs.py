"""Errors with `cluster`, against the sandwich formula, and the places of runs, against brute force."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demsweep import audit, compare, from_table, query, solve
from demsweep.cubes.clusters import ClusterShares, power_sums
from demsweep.importing import blocks
from demsweep.importing.keys import dense_ranks
from demsweep.importing.placing import place_runs


def sandwich(values, clusters):
    values, clusters = values.dropna(), clusters[values.notna()]
    shares = clusters.value_counts(normalize=True)
    squares = ((values - values.mean()).groupby(clusters).sum() ** 2).sum()
    return np.sqrt(squares / (1 - (shares**2).sum())) / len(values)


@pytest.mark.slow
@pytest.mark.parametrize("most_in_a_chunk", [2**18, 32])
def test_every_error_is_the_sandwich(most_in_a_chunk, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_CHUNK_VALUES", most_in_a_chunk)
    rng = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product([["a", "b"], [1, 2], range(150)], names=["model", "t", "q"]).to_frame(index=False)
    rows["topic"] = (rng.exponential(4, 150).astype(int))[rows.q]
    rows["x"] = rng.normal(size=(2, 99))[(rows.model == "a") * 1, rows.topic] + rng.normal(size=len(rows))
    rows = rows.sample(frac=0.8, random_state=0)
    cube = from_table(rows, decider="model", run="q", axes="t", decision="x", truth=0, cluster="topic")
    answer = query(cube, measure=["dem", "mse", {"own": lambda truth, decision: decision > 1}], level=0.95)
    for (model, t), point_rows in rows.groupby(["model", "t"]):
        at = answer.sel(decider=model, t=t)
        stated = [cube.stderr.sel(decider=model, t=t), at.dem_stderr, at.mse_stderr, at.own_stderr]
        assert np.allclose(
            stated,
            [
                sandwich(x, point_rows.topic)
                for x in (abs(point_rows.x), abs(point_rows.x), point_rows.x**2, (point_rows.x > 1) * 1)
            ],
        )
    wide = rows.query("t == 2").pivot(index=["topic", "q"], columns="model", values="x").abs().reset_index()
    assert compare(cube, "a", "b").stderr.sel(t=2) == pytest.approx(sandwich(wide.a - wide.b, wide.topic))


def test_copies_of_a_sample_tell_no_more_than_it_does():
    rng = np.random.default_rng(0)
    once = pd.DataFrame({"model": np.repeat(["a", "b"], 200), "q": [*range(200)] * 2, "x": rng.normal(size=400)})
    copies = once.merge(pd.DataFrame({"sample": range(9)}), how="cross")
    single = from_table(once, decider="model", run="q", loss="x")
    repeated = from_table(copies, decider="model", run=["q", "sample"], loss="x", cluster="q")
    assert np.allclose(repeated.stderr, single.stderr)
    assert np.allclose(query(repeated, quantiles=0.5).stderr, query(single, quantiles=0.5).stderr, rtol=0.1)
    assert audit(repeated).holds_resampled.item() == audit(single).holds_resampled.item()


@pytest.mark.slow
def test_copies_do_not_narrow_a_gap_along_an_axis():
    rows = pd.MultiIndex.from_product([["a", "b"], range(5), range(150)], names=["model", "t", "q"]).to_frame(
        index=False
    )
    rows["x"] = rows.t + (rows.model == "b") * 0.5 + np.random.default_rng(0).normal(size=len(rows))
    copies, roles = rows.merge(pd.DataFrame({"sample": range(9)}), how="cross"), {"decider": "model", "axes": "t"}
    cubes = (
        from_table(rows, run="q", loss="x", **roles),
        from_table(copies, run=["q", "sample"], loss="x", cluster="q", **roles),
    )
    single, repeated = (solve(cube, "t", equals=2.2, baseline="a").sel(decider="b") for cube in cubes)
    assert 1 <= (repeated.ci_high - repeated.ci_low) / (single.ci_high - single.ci_low) < 1.1


def test_a_scenario_with_one_cluster_has_no_error_nor_has_an_average_over_it():
    rows = {"t": [1, 1, 2, 2, 2], "q": range(5), "topic": list("xxxyz"), "x": [1.0, 2, 3, 5, 8]}
    cube = from_table(rows, run="q", axes="t", loss="x", cluster="topic")
    assert np.isnan(cube.stderr).values.tolist() == [[True, False]]
    assert np.isnan(query(cube, over="t").stderr)


@pytest.mark.parametrize("sizes", [[5] * 7, [60, 4, 4, 4, 9], [1, 2]])
def test_degrees_of_freedom_are_satterthwaites(sizes):
    shares = np.array(sizes) / sum(sizes)
    sums = shares[:, None] * (np.eye(len(sizes)) - shares)
    roots, clusters = np.linalg.eigvalsh(sums @ sums.T), ClusterShares(power_sums(np.array(sizes, float)))
    assert clusters.units - 1 == pytest.approx(roots.sum() ** 2 / (roots @ roots))
    assert clusters.correction * clusters.shortfall * roots.sum() == pytest.approx(shares @ shares)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sets(st.tuples(st.integers(0, 4), st.integers(0, 12)), min_size=1), st.integers(0, 4))
def test_an_id_has_one_place_and_a_cluster_one_range(runs, count):
    points, ids = (dense_ranks(column)[0] for column in np.transpose(sorted(runs)))
    clusters = dense_ranks(ids % count)[0] if count else None
    places, lengths = place_runs(points, ids, clusters)
    assert len({*zip(points, places, strict=True)}) == len(runs)
    assert len({*zip(ids, places, strict=True)}) == len({*ids})
    if count:
        ranges = np.searchsorted(lengths.cumsum(), places, "right")
        assert len({*zip(clusters, ranges, strict=True)}) == len({*clusters})
        assert len({*zip(points, ranges, strict=True)}) == len({*zip(points, clusters, strict=True)})
