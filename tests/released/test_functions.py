"""A calibration that 0.2.0 made for a function model and a check. As a script under that release, this writes it."""

import json
import sys
from pathlib import Path

import pytest

from surefit import Contract, ContractError, Extractor
from surefit.calibration import Calibration, calibrate

FILE = Path(__file__).parent / "0.2.0" / "calibration-of-functions.json"


def parity(messages):
    return json.dumps({"is_even": int(messages[-1]["content"]) % 2 == 0})


def is_plausible(value):
    return None


def extractor(model=parity, check=is_plausible, **options):
    return Extractor(Contract({"is_even": bool}, checks=[check]), model, **options)


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="0.2.0's digests depend on the version of Python")
def test_it_serves_the_same_functions_and_no_others():
    calibration = Calibration.load(FILE)
    outcome = extractor(calibration=calibration)("1000")
    assert outcome.value == {"is_even": True} and outcome.confidence
    for part, other in (("model", {"model": lambda messages: "{}"}), ("contract", {"check": lambda value: "no"})):
        with pytest.raises(ContractError, match=f"made for another {part},"):
            extractor(calibration=calibration, **other)


if __name__ == "__main__":
    rows = [{"text": str(number), "expected": {"is_even": number % 2 == 0}} for number in range(150)]
    calibrate(extractor(), rows, max_error=0.1).save(FILE)
