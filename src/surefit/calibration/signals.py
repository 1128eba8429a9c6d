"""What hints that a field is wrong: the model's tokens, the labels and the input, and further readings."""

import math
from collections import Counter

from surefit.base.jsontext import Json, Path
from surefit.calibration.answers import Evidence
from surefit.calibration.fields import FieldOdds, Fields, fields_of, kind_of, spellings
from surefit.calibration.vocabulary import OUTSIDE, Vocabulary, words_of
from surefit.reader import same

Signals = dict[str, float]


def signals_of(answer: Evidence, vocabulary: Vocabulary, logprobs: bool) -> dict[Path, Signals]:
    """For each field. A signal that is left out is zero."""
    sources = [_from_words(answer, vocabulary)]
    if logprobs and answer.reply.tokens:
        sources.append(_from_tokens(spellings(answer.reply, answer.data)))
    if answer.readings:
        sources.append(_from_readings(answer))
    found: dict[Path, Signals] = {}
    for path, value in answer.fields.items():
        is_empty = _is_empty(value)
        found[path] = {"empty": float(is_empty), f"{'empty' if is_empty else 'given'}:{kind_of(path)}": 1.0}
        for source in sources:
            found[path] |= source[path]
    return found


def _is_empty(value: Json) -> bool:
    return value is None or (isinstance(value, str | list | dict) and not value)


def _from_tokens(spelt: dict[Path, FieldOdds]) -> dict[Path, Signals]:
    written = [each for each in spelt.values() if each.value]
    row = _doubt(sum(each.value.alone + each.lead.alone for each in written if each.value))
    return {
        path: {"row_doubt": row}
        | (
            {"doubt": _doubt(value.alone), "rivalry": _doubt(value.against_rivals), "key_doubt": _doubt(lead.alone)}
            if value
            else {"left_out": 1.0, "gap_doubt": _doubt(lead.alone)}
        )
        for path, (value, lead) in spelt.items()
    }


def _doubt(logprob: float) -> float:
    """The odds against, on a scale from 0 for certain to about 1 for even. Models are sure to many digits."""
    surprise = min(max(-logprob, 1e-6), 10.0)
    return 1 + math.log(math.expm1(surprise)) / math.log(1e6)


def _from_readings(answer: Evidence) -> dict[Path, Signals]:
    others = [fields_of(reading) for reading in answer.readings]

    def differs(path: Path, other: Fields) -> bool:
        ours, theirs = answer.fields[path], other.get(path)
        if isinstance(ours, list) and isinstance(theirs, list):
            return len(ours) != len(theirs)
        return not same(ours, theirs)

    row = sum(not same(reading, answer.data) for reading in answer.readings) / len(others)
    return {
        path: {"disputed": sum(differs(path, other) for other in others) / len(others), "row_disputed": row}
        for path in answer.fields
    }


def _from_words(answer: Evidence, vocabulary: Vocabulary) -> dict[Path, Signals]:
    text = words_of(answer.text)
    values = {path: words_of(value) for path, value in answer.fields.items()}
    uncovered = {word: vocabulary.of_word(word) for word in set(text).difference(*values.values())}
    stray = {word for word, kinds in uncovered.items() if OUTSIDE not in kinds}
    missed = {kind for word in stray for kind in uncovered[word]}
    repeats = Counter(map(tuple, values.values()))
    starts: dict[str, list[int]] = {}
    for index, word in enumerate(text):
        starts.setdefault(word, []).append(index)

    found: dict[Path, Signals] = {}
    for path, words in values.items():
        kind = kind_of(path)
        found[path] = signals = {"stray_words": min(len(stray), 3) / 3, "missed_word": float(kind in missed)}
        if not words:
            continue
        seen, kinds = vocabulary.of_value(words), [vocabulary.of_word(word) for word in words]
        tried = starts.get(words[0], [])[:100]  # keeps a long document with many values linear
        start = next((index for index in tried if text[index : index + len(words)] == words), None)
        neighbours = [] if start is None else text[max(start - 1, 0) : start + len(words) + 1]
        signals |= {
            "known_value": float(kind in seen),
            "value_of_other": float(bool(seen) and kind not in seen),
            "known_words": sum(kind in each for each in kinds) / len(words),
            "foreign_edge": float(any(each and kind not in each for each in (kinds[0], kinds[-1]))),
            "stray_neighbour": float(not stray.isdisjoint(neighbours)),
            "not_in_input": float(start is None),
            "repeated": float(repeats[tuple(words)] > 1),
            "length": math.log(len(words)) / 2,
        }
    return found
