"""Which of prompt, contract, model and settings differ between two jobs."""

from collections.abc import Iterator

from surefit.base.jsontext import Json, Path, dumps, show, show_path
from surefit.exchange.outcome import Job

_ABSENT = object()
_MOST_SHOWN = 5


def changes(before: Job, after: Job) -> dict[str, list[str]]:
    """For each part that differs, where it does."""
    found = {}
    for (part, old), new in zip(_parts(before).items(), _parts(after).values(), strict=True):
        if lines := list(_differences(old, new, ())):
            hidden = len(lines) - _MOST_SHOWN
            found[part] = [*lines[:_MOST_SHOWN], f"and {hidden} more"] if hidden > 0 else lines
    return found


def _parts(job: Job) -> dict[str, Json]:
    models = job.models[0] if len(job.models) == 1 else job.models
    contract = job.schema | {"python code": job.code}
    return {"prompt": job.prompt, "contract": contract, "model": models, "settings": job.settings}


def _differences(old: Json, new: Json, path: Path) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key, _ABSENT), new.get(key, _ABSENT), (*path, key))
        if path[-1:] == ("properties",) and [key for key in old if key in new] != [key for key in new if key in old]:
            yield f"{show_path(path)}: in another order"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(*pair, (*path, index))
    elif old is _ABSENT or new is _ABSENT:
        yield f"{show_path(path)}: " + ("removed" if new is _ABSENT else f"added, {show(new, 60)}")
    elif dumps(old) != dumps(new):
        yield (f"{show_path(path)}: " if path else "") + " → ".join(_where_they_part(old, new))


def _where_they_part(old: Json, new: Json) -> list[str]:
    """Two long prompts may begin alike."""
    texts = dumps(old), dumps(new)
    shared = next((at for at, pair in enumerate(zip(*texts, strict=False)) if pair[0] != pair[1]), 0)
    start = shared - 20 if shared > 40 else 0
    return ["…" * bool(start) + text[start : start + 60] + "…" * (len(text) > start + 60) for text in texts]
