import random

import pytest

from surefit.calibration.threshold import RatedAnswer, accepted, choose, rows_needed, upper_bound
from tests.calibration.simulation import BOUND, WORLDS, repeated


def test_the_bound_is_broken_by_at_most_one_calibration_in_twenty():
    results = {name: repeated(world, 150, times=12, seed=1) for name, world in WORLDS.items()}
    assert sum(broken for _, broken, _ in results.values()) <= 0.05 * 12 * len(WORLDS)
    written, _, share = results["good"]
    assert written >= 3 and share > 0.35  # and not by refusing everything


def test_a_rate_just_over_the_bound_seldom_passes_whatever_the_scores():
    rng = random.Random(0)

    def rows(count):
        return [[RatedAnswer(1 - rng.random() / 5, rng.random() < BOUND + 0.001)] for _ in range(count)]

    assert sum(choose(rows(8), rows(200), BOUND) is not None for _ in range(400)) <= 20


@pytest.mark.parametrize(("bound", "rows"), [(0.1, 29), (0.05, 59), (0.01, 299)])
def test_the_rows_that_a_bound_needs(bound, rows):
    right = [RatedAnswer(0.9, False)]
    assert rows_needed(bound, error=0) == rows
    assert choose([], [right] * rows, bound) == 0
    assert choose([], [right] * (rows - 1), bound) is None


def test_errors_call_for_more_rows():
    count = rows_needed(0.05, error=0.03)
    assert upper_bound(0.03 * count, count) <= 0.05 < upper_bound(0.03 * count * 0.95, count * 0.95)


def test_a_row_counts_with_the_first_answer_that_passes():
    first, second = RatedAnswer(0.6, True), RatedAnswer(0.9, False)
    assert [accepted([[first, second]], threshold) for threshold in (0.5, 0.7, 0.95)] == [[first], [second], []]
