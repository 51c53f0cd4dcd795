"""Reads metrics from a line that a program printed: a JSON object, or `name=value` pairs."""

import json
import re
from collections.abc import Sequence
from typing import Any

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_NUMBER = r"[-+]?(?:(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?+|(?i:nan|infinity|inf))"
# What f"{loss=}" prints for a tensor or a NumPy scalar.
_WRAPPER = r"(?:tensor\(|array\(|np\.\w+\()?"
# Not the start of a version, date, time, fraction or word, nor a number with a comma in it.
_END = r"(?!\w|[.,:/-]\d)"


class LineReader:
    def __init__(self, objectives: Sequence[str]) -> None:
        # An objective may hold spaces or brackets; any other name is one word.
        names = "|".join([*map(re.escape, objectives), r"\w[\w./@-]*+"])
        self._pair = re.compile(rf"(?<![\w./@-])({names}) ?= *+{_WRAPPER}({_NUMBER}){_END}")

    def read(self, line: str) -> dict[str, Any]:
        line = _COLOUR.sub("", line).strip()
        if line.startswith("{"):
            try:
                return dict(json.loads(line))
            except (ValueError, RecursionError):
                pass
        return {name: float(number) for name, number in self._pair.findall(line)}
