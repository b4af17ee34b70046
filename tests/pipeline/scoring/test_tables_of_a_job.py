"""The data, references, labels and decisions of one job are read alike and paired rightly, gaps and all."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import dump_svmlight_file

from demsweep.errors import DemsweepWarning, InputError
from demsweep.scoring import score

pytestmark = pytest.mark.filterwarnings("ignore:No decider does better")

RNG = np.random.default_rng(0)
LABELS = pd.Series(["a", "b"] * 10, index=[f"R{i}" for i in RNG.permutation(20)])
OLD = pd.DataFrame(RNG.normal(size=(20, 2)), columns=["u", "v"], index=LABELS.index).round(2)
NEW = pd.DataFrame(RNG.normal(size=(14, 2)), columns=["u", "v"], index=RNG.permutation(90)[:14] + 100).round(2)
DECIDED = pd.Series(RNG.choice(["a", "b"], 14), index=NEW.index, name="model")


def by_hand(new=NEW, old=OLD):
    same = DECIDED.to_numpy()[:, None] == LABELS.to_numpy()
    return pytest.approx(np.mean((cdist(new, old) * same).sum(axis=1) / same.sum(axis=1)))


def scored(data=NEW, reference=OLD, decisions=DECIDED, **options):
    options = {"label": LABELS, "truth": ["a"] * 14, "form": "mean", "scale": "none"} | options
    return score(data, reference, decisions, **options)


def dem(*tables, **options):
    return scored(*tables, **options).table.dem[0]


def test_pandas_objects_are_matched_by_their_labels():
    shuffled = DECIDED.sort_index()
    for decisions in (shuffled, shuffled.to_frame(), {"m": shuffled}, pd.concat([pd.Series({7: "a"}), shuffled])):
        assert dem(NEW[["v", "u"]], OLD, decisions, label=LABELS.sort_index()) == by_hand()
    assert scored(truth=shuffled).table.accuracy[0] == 1
    numbered = [frame.set_axis([0, 1], axis=1) for frame in (NEW, OLD)]
    assert dem(numbered[0][[1, 0]], numbered[1]) == by_hand()


def test_levels_of_an_index_are_matched_together():
    index = pd.MultiIndex.from_product([["x", "y"], range(7)], names=["site", "day"])
    decisions = DECIDED.set_axis(index).swaplevel().sort_index()
    assert dem(NEW.set_axis(index), OLD, decisions) == by_hand()


def test_a_new_index_is_matched_by_order_unless_it_could_be_the_old_one():
    fresh = DECIDED.reset_index(drop=True)
    assert dem(decisions=fresh) == dem(NEW.reset_index(drop=True)) == by_hand()
    for data, decisions in ((NEW.set_axis(RNG.permutation(14)), fresh), (NEW.reset_index(drop=True), fresh[::-1])):
        with pytest.raises(InputError, match="same index in different orders"):
            dem(data, OLD, decisions)


def test_rows_that_cannot_be_paired_are_refused():
    with pytest.raises(InputError, match=f"lacks '{NEW.index[0]}'"):
        dem(decisions=DECIDED.rename({NEW.index[0]: 7}))
    with pytest.raises(InputError, match="no value of case in common"):
        dem(NEW.rename_axis("case"), OLD, DECIDED.set_axis(pd.Index(9000 + np.arange(14), name="case")))
    twice = np.arange(14) // 2
    with pytest.raises(InputError, match="different orders, and its values repeat"):
        dem(NEW.set_axis(twice), OLD, DECIDED.set_axis(twice)[::-1])


def test_files_are_matched_by_a_shared_id(tmp_path):
    NEW.to_csv(tmp_path / "new.csv", index_label="Case")
    DECIDED.sort_index().to_csv(tmp_path / "decided.csv", index_label="case")
    for data in (tmp_path / "new.csv", NEW.rename_axis("case")):
        for options in ({"ignore": ["case"]}, {"columns": ["u", "v"]}):
            ranking = scored(data, OLD, tmp_path / "decided.csv", truth=tmp_path / "decided.csv", **options)
            assert (ranking.table.dem.tolist(), ranking.table.accuracy[0]) == ([by_hand()], 1)
    assert (
        "14 rows from line 2, a header, delimiter ',', ascii; columns: 1 of decisions, matched by" in ranking.notes[-1]
    )


def test_runs_are_matched_by_the_index_of_a_groupby():
    data = NEW.assign(batch=list("qqpprrssttuuvv"))
    decided = DECIDED.groupby(data.batch).first()
    ranking = scored(data, OLD, {"m": decided}, group="batch", truth=decided[list("qprstuv")].tolist())
    assert ranking.table.accuracy[0] == scored(data, OLD, decided, group="batch", truth=decided).table.accuracy[0] == 1


@pytest.mark.slow
def test_some_true_labels_are_placed_by_their_index(plant):
    known = pd.Series(plant.truth[:60])[[41, 3, 17]]
    small = {"data": plant.data[:60], "reference": plant.reference[:60], "decisions": plant.decisions[:60]}
    found, wanted = (score(**small, label="label", truth=truth) for truth in (known, known.reindex(range(60))))
    assert found.table.dem.tolist() == wanted.table.dem.tolist()


def test_files_of_one_export_share_their_decimal_mark(tmp_path):
    old, new = (frame.assign(u=(1500 + 200 * frame.u).astype(int)) for frame in (OLD.round(), NEW))
    for name, frame in (("old", old.astype(int)), ("new", new)):
        written = frame.assign(u=[f"{value:,}".replace(",", ".") for value in frame.u])
        written.to_csv(tmp_path / name, sep=";", decimal=",", index=False)
    assert dem(tmp_path / "new", tmp_path / "old", label=LABELS.to_numpy()) == by_hand(new, old)


def test_a_header_of_numbers_is_known_by_the_references(tmp_path):
    NEW.set_axis([2, 1], axis=1).to_csv(tmp_path / "new.csv", index=False)
    assert dem(tmp_path / "new.csv", OLD.set_axis([2, 1], axis=1)) == by_hand()


def test_options_for_the_points_leave_a_plain_file_of_decisions_alone(tmp_path):
    for name, frame in (("old", OLD.assign(y=LABELS.map({"a": "да", "b": "нет"}))), ("new", NEW)):
        frame.to_csv(tmp_path / name, sep=":", decimal=",", index=False, header=False, encoding="cp1251")
    decided = DECIDED.map({"a": "да", "b": "нет"})
    pd.DataFrame({"m": decided, "n": decided}).to_csv(tmp_path / "decided", index=False)
    options = {"header": False, "delimiter": ":", "decimal": ",", "encoding": "cp1251", "truth": ["да"] * 14}
    assert dem(*(tmp_path / name for name in ("new", "old", "decided")), label="x3", **options) == by_hand()


def test_libsvm_files_may_end_at_different_columns(tmp_path):
    new = NEW.assign(v=0.0)
    dump_svmlight_file(OLD, LABELS == "b", str(tmp_path / "old"), zero_based=False)
    dump_svmlight_file(new, np.zeros(14), str(tmp_path / "new"), zero_based=False)
    decisions = (DECIDED == "b").astype(int)
    assert dem(tmp_path / "new", tmp_path / "old", decisions, label="label", truth="label") == by_hand(new)


def test_gaps_take_the_references_values_in_distances_and_reach_deciders_as_they_are():
    old = OLD.assign(u=OLD.u.mask(OLD.v > 0.5), kind=["x"] * 8 + [None] + ["y"] * 11, unused=np.nan)
    new = NEW.assign(u=(NEW.u + 5).mask(np.arange(14) < 3), kind=[None] + ["x"] * 13, unused=NEW.v)
    seen = []
    with pytest.warns(DemsweepWarning, match=r"`data` has missing values in its 14 rows: 3 in 'u', 1 in 'kind'\."):
        found = dem(new, old, lambda runs: seen.append(runs[:, 0]) or DECIDED.to_numpy())
    np.testing.assert_array_equal(np.isnan(seen[0]), new.isna())
    whole = [frame.assign(u=frame.u.fillna(old.u.median()), kind=frame.kind == "x", unused=0) for frame in (new, old)]
    assert found == by_hand(*(frame.astype(float) for frame in whole))


@pytest.mark.slow
def test_the_evaluator_takes_gaps(plant):
    data, reference = (frame.mask(RNG.random(frame.shape) < 0.05) for frame in (plant.data, plant.reference))
    with pytest.warns(DemsweepWarning, match="missing values"):
        ranking = score(data, reference.assign(label=plant.reference.label), plant.decisions, label="label")
    assert ranking.table.decider.tolist() == ["blur0", "blur1", "blur2", "blur4"]


def test_spellings_can_be_kept_apart_across_tables():
    names = {"a": "1", "b": "1.0"}
    options = {"label": LABELS.map(names), "truth": ["1.0"] * 14, "merge_spellings": False}
    ranking = scored(decisions=DECIDED.map(names), **options)
    assert (ranking.table.dem[0], ranking.table.accuracy[0]) == (by_hand(), (DECIDED == "b").mean())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::demsweep.errors.DemsweepWarning")
@pytest.mark.parametrize("seed", range(3))
def test_five_references_in_two_classes_give_a_result(seed):
    new, old = np.split(np.random.default_rng(seed).normal(size=(6, 2)), [1])
    assert np.isfinite(score(new, old, {"model": ["a"]}, label=list("aabbb")).table.dem[0])
