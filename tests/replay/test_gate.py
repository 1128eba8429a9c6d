"""The live gate, which must tell a worse model from chance."""

import json
import random
from math import ceil, comb

import pytest

from surefit import Extractor, InputError
from surefit.replay import RegressionSet, replay
from surefit.replay.cases import Case, CaseResult
from surefit.replay.gate import Gate, Grade
from tests.command import run_surefit
from tests.comparing.support import SPEC, Counting, rows


def baseline(path, count, **faults):
    extractor = Extractor(SPEC, Counting("a", **faults))
    cases = RegressionSet(path, extractor.job, cases={row["id"]: Case(**row) for row in rows(count)})
    replay(cases, extractor, live=True).save()


def live(path, **faults):
    return replay(path, Extractor(SPEC, Counting("a", **faults)), live=True)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "regression.jsonl"


def test_an_upgrade_passes_and_its_losses_are_listed(path):
    baseline(path, 100, wrong=range(11))
    result = live(path, wrong=[50, 51, 52])
    assert (result.passed, result.gate.passing[:2]) == (True, (3, 11))
    assert [change.id for change in result.regressions] == ["r50", "r51", "r52"]


def test_a_fall_fails_with_every_loss_in_the_text(path):
    baseline(path, 100, wrong=range(5))
    result = live(path, wrong=range(50, 80))
    assert not result.passed and all(f"r{n}:" in str(result) for n in range(50, 80))


def test_wrong_values_in_place_of_fallbacks_fail(path):
    baseline(path, 30, silent=range(10))
    assert not live(path, wrong=range(10)).passed
    assert not live(path, wrong=range(1, 10)).passed  # one gain does not make up for nine
    assert live(path, wrong=range(3)).passed


def test_fewer_retries_do_not_make_up_for_wrong_values():
    def grade(status, missed):
        return Grade.of(CaseResult(status=status, parsed=True), missed, 1)

    harmed, quicker = (
        (grade("fallback", ["n"]), grade("first_pass", ["n"])),
        (grade("rescued", []), grade("first_pass", [])),
    )
    assert Gate.of([harmed] * 10 + [quicker] * 30).is_worse


@pytest.mark.parametrize("count", range(4, 16))
def test_a_small_set_fails_when_half_is_lost_and_seldom_by_chance(count):
    right, wrong = (Grade.of(CaseResult(status="first_pass", parsed=True), missed, 1) for missed in ([], ["n"]))

    def fails(lost, gained):
        return Gate.of(
            [(right, wrong)] * lost + [(wrong, right)] * gained + [(right, right)] * (count - lost - gained)
        ).is_worse

    assert fails(max(4, ceil(count / 2)), 0) and not fails(3, 0)
    for flip in (0.05, 0.15, 0.25):  # each way; no unchanged model flips more than a quarter
        ways = [
            (lost, gained) for lost in range(count + 1) for gained in range(count + 1 - lost) if fails(lost, gained)
        ]
        chances = (
            comb(count, a) * comb(count - a, b) * flip ** (a + b) * (1 - 2 * flip) ** (count - a - b) for a, b in ways
        )
        assert sum(chances) < 0.04


def test_a_tiny_set_is_undecided_only_if_it_loses_more_than_it_gains(path):
    baseline(path, 4, wrong=[0, 1])
    assert live(path, wrong=[2]).passed
    result = live(path, wrong=[0, 1, 2])
    assert (result.passed, result.is_worse, result.is_undecided) == (False, False, True)
    assert "too few to tell" in str(result)
    baseline(path, 4)
    assert live(path, wrong=range(4)).is_worse


def test_a_wrong_value_that_is_now_held_back_is_better(path):
    baseline(path, 6, wrong=[0])
    assert [(each.id, each.kind) for each in live(path, silent=[0, 1]).changes] == [("r1", "worse"), ("r0", "better")]


def test_a_case_added_by_hand_can_be_pinned_for_every_release(path):
    baseline(path, 1)
    path.write_text(path.read_text() + '{"text": "7"}\n{"text": "8"}\n')
    cases = RegressionSet.load(path)
    cases.pin(cases.cases['"7"'].id)
    cases.save()
    assert [case.text for case in RegressionSet.load(path).cases.values() if case.pinned] == ["7"]
    assert path.read_text().startswith('{"surefit_regression_set": 2')


@pytest.mark.slow
def test_the_command_neither_saves_past_a_pin_nor_hides_a_second_opinion(path):
    baseline(path, 2, wrong=[0])
    (schema := path.with_name("schema.json")).write_text(json.dumps(Extractor(SPEC, Counting("a")).contract.schema))
    command = "replay", path, "--schema", schema
    assert "compatible:b" in run_surefit(*command, "--second-opinion", "compatible:b").stdout
    done = run_surefit(*command, "--pin", "r0", "--save")
    assert done.returncode == 1 and "Saved" in done.stderr


def test_an_extractor_that_learns_is_replayed_without(path, ledger):
    baseline(path, 2)
    assert replay(path, Extractor(SPEC, Counting("a"), learn=True, ledger=ledger), live=True).passed


def test_a_pinned_case_must_pass_whatever_its_baseline(path):
    baseline(path, 30, wrong=[0])
    assert run_surefit("replay", path, "--pin", "r5").returncode == 0
    cases = RegressionSet.load(path)
    assert live(path, wrong=[6]).passed
    assert [change.id for change in live(path, wrong=[5]).broken_pins] == ["r5"]
    cases.pin("r0")
    assert not replay(cases, SPEC).passed and "r0:" in str(replay(cases, SPEC))
    with pytest.raises(InputError, match="r99"):
        cases.pin("r99")


@pytest.mark.parametrize(
    ("before", "after", "least", "most"), [(0.9, 0.9, 0, 0.05), (0.6, 0.6, 0, 0.05), (0.95, 0.85, 0.9, 1)]
)
def test_chance_is_told_from_a_fall(before, after, least, most):
    """A miss is a fallback or a wrong value, and any value may have taken a retry."""
    dice, trials, values = random.Random(0), 2000, ["first_pass"] * 4 + ["rescued"]
    rights = [Grade.of(CaseResult(status=each, parsed=True), [], 1) for each in values]
    misses = [Grade.of(CaseResult(status=each, parsed=True), ["n"], 1) for each in values + ["fallback"] * 5]

    def drawn(accuracy):
        return dice.choices(rights * 2 + misses, [accuracy] * 10 + [1 - accuracy] * 10, k=200)

    failed = sum(Gate.of(list(zip(drawn(before), drawn(after), strict=True))).is_worse for _ in range(trials))
    assert least <= failed / trials <= most
