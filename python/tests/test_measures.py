"""Hypervolumes and comparisons against moocore, and tables to look up in."""

import moocore
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skystream
from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance


def sphere(rows, dimensions, seed):
    points = np.abs(np.random.default_rng(seed).normal(size=(rows, dimensions)))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


@pytest.mark.parametrize("dimensions", range(2, 9))
@pytest.mark.parametrize("digits", [1, 12])
def test_indicators_equal_moocores(dimensions, digits):
    old, new = (sphere(400 if dimensions < 6 else 40, dimensions, seed).round(digits) for seed in (1, 2))
    maximize = [axis == 1 for axis in range(dimensions)]
    old[:, 1], new[:, 1] = 1 - old[:, 1], 1 - new[:, 1]
    reference = [0.1 if highest else 0.9 for highest in maximize]
    volume = pytest.approx(moocore.hypervolume(old, ref=reference, maximise=maximize), rel=1e-9)
    assert skystream.hypervolume(old, reference=reference, maximize=maximize) == volume
    assert skystream.hypervolume(pd.DataFrame(old), reference=reference, maximize=maximize) == volume
    (line,) = skystream.compare(old, new, maximize=maximize, reference=reference)
    front = skystream.skyline(old, maximize=maximize)
    assert line["hypervolume"]["old"] == volume
    assert line["epsilon"] == pytest.approx(moocore.epsilon_additive(new, ref=front, maximise=maximize))
    assert line["igd_plus"] == pytest.approx(moocore.igd_plus(new, ref=front, maximise=maximize))


@pytest.mark.parametrize("dimensions", range(2, 7))
def test_contributions_equal_moocores_and_crowding_equals_pymoos(dimensions):
    points = sphere(200 if dimensions < 5 else 40, dimensions, 3)
    reference = [1.1] * dimensions
    select = "contribution() as gain, crowding() as room"
    merits = skystream.skyline(pd.DataFrame(points), select=select, reference=reference)
    assert list(merits["gain"]) == pytest.approx(moocore.hv_contributions(points, ref=reference), abs=1e-13)
    # pymoo divides the sum by the number of objectives.
    assert list(merits["room"]) == pytest.approx(dimensions * calc_crowding_distance(points))


def test_a_study_is_measured_along_its_generations():
    study = pl.DataFrame({"seed": ["a", "b", "a"], "step": [2, 1, 1], "x": [0, 10, 5], "y": [10, 0, 5]})
    lines = skystream.measure(study, "x min, y min", by="seed", along="step", normalize=True)
    assert [(line["at"], line["key"], line["reference"]) for line in lines] == [
        (1, "a", [11, 11]),
        (1, "b", [11, 11]),
        (2, "a", [11, 11]),
    ]
    assert [line["hypervolume"] for line in lines] == pytest.approx([0.36, 0.11, 0.41])


def test_keys_streams_and_bad_values():
    rows = [{"k": "a", "x": 1, "y": 3}, {"k": "b", "x": 2, "y": None}]
    assert skystream.hypervolume(rows, "x min, y min", reference=(4, 4), by="k") == {"a": 3.0, "b": 0.0}
    with skystream.Stream("x min, y min", reference=[4, 4]) as stream:
        assert stream.push(rows[0]) == [{"at": 1, "size": 1, "hypervolume": 3.0}]
    assert skystream.compare(rows, [], "x min")[0]["verdict"] == "worse"
    assert skystream.hypervolume([[1, float("nan")]], reference=4) == 0
    with pytest.raises(skystream.DataError, match="infinitely good"):
        skystream.hypervolume([[1, -np.inf]], reference=[4, 4])
    with pytest.raises(skystream.QueryError, match="2 columns"):
        skystream.hypervolume([[1, 2]], reference=[4, 4, 4])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, list])
def test_a_lookup_takes_any_table(make):
    sensors = make([{"sensor": 1, "floor": 3, "g": "[1, 5]"}, {"sensor": 2, "floor": 1, "g": "[2, 4]"}])
    rows, lookup = make([{"sensor": 1}, {"sensor": 2}, {"sensor": 3}]), {"sensors": (sensors, "sensor")}
    assert skystream.mask(rows, "sensors.floor min", lookup=lookup).tolist() == [False, True, False]
    assert skystream.mask(sensors, "g[1] max").tolist() == [True, False]
    with skystream.Stream("list_max(sensors.g) max", lookup=lookup) as stream:
        assert [line["n"] for line in stream.push(rows)] == [1]
