"""The scalars in a label."""

from collections.abc import Iterator, Mapping

from surefit.base.jsontext import Json, Path


def leaves(data: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    """Each value that is not null, with its path."""
    if isinstance(data, dict | list):
        for step, each in data.items() if isinstance(data, dict) else enumerate(data):
            yield from leaves(each, (*path, step))
    elif data is not None:
        yield path, data


def with_leaves(data: Json, changes: Mapping[Path, Json], path: Path = ()) -> Json:
    if isinstance(data, dict):
        return {key: with_leaves(each, changes, (*path, key)) for key, each in data.items()}
    if isinstance(data, list):
        return [with_leaves(each, changes, (*path, index)) for index, each in enumerate(data)]
    return changes.get(path, data)
