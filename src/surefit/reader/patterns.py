"""Regular expressions that are compiled at first use: compiling them all would add a tenth to `import surefit`."""

import re
from typing import Any, cast


class _Lazy:
    def __init__(self, source: str) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        method = getattr(re.compile(self._source), name)
        setattr(self, name, method)  # found directly from now on
        return method


def pattern(source: str) -> re.Pattern[str]:
    return cast(re.Pattern[str], _Lazy(source))
