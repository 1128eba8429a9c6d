"""A picture's text, through RapidOCR. Nothing is fetched, and nothing is reported to anyone."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from surefit.base.errors import ContractError, needs_extra
from surefit.base.waiting import waiting
from surefit.documents.layout import Print, lay_out
from surefit.documents.pages import Page

_MODELS = ("Det", "Cls", "Rec")
_LONGEST_SIDE = 10_000  # by default a long receipt would be shrunk until it cannot be read


@cache
def engine() -> Any:
    """It loads its models when it first reads."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is on by default, and is looked up as the library loads
    with needs_extra("ocr"), waiting("Loading OCR"):
        import onnxruntime
        import rapidocr

    onnxruntime.disable_telemetry_events()
    settings: dict[str, object] = {"Global.log_level": "critical", "Global.max_side_len": _LONGEST_SIDE}
    for name in _MODELS:  # a model that is not named by its path may be downloaded
        if not (found := sorted(Path(rapidocr.__path__[0], "models").glob(f"*_{name.lower()}_*.onnx"))):
            raise ContractError("rapidocr is installed without its models. Install it again.")
        settings[f"{name}.model_path"] = str(found[-1])
    return rapidocr.RapidOCR(params=settings)


def recognize(picture: Any) -> Page:
    """The steps are taken one by one, since only they tell which way up the page is."""
    reader = engine()
    whole = reader.load_img(picture)
    prepared, changes = reader.preprocess_img(whole)
    steps = reader.run_ocr_steps(prepared, changes)
    turns = [label for label, _ in steps[1].cls_res or ()]
    found = reader.build_final_output(whole, *steps, changes)
    if not getattr(found, "txts", None):
        return Page("")
    prints = [Print(text, [complex(*each) for each in box]) for text, box in zip(found.txts, found.boxes, strict=True)]
    return lay_out(prints, picture.size, is_upside_down=2 * turns.count("180") > len(turns))
