"""What mdp_info.pkl, or else mdp_info.txt, says of a dataset folder."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainables.errors import DataError
from trainables.pickled_frames import read_frame

MAX_BYTES = 10_000_000
_KEYS = ("gamma", "num_data", "nFeatures")


@dataclass(frozen=True)
class Facts:
    """What the file at `path` states, under the file's own names. None stands for a missing one."""

    path: Path
    gamma: float | None = None
    num_data: float | None = None
    nFeatures: float | None = None


def read_facts(folder: Path) -> Facts:
    """The facts from the first file that gives gamma."""
    facts = Facts(folder)
    for name, read in (("mdp_info.pkl", _from_pickle), ("mdp_info.txt", _from_text)):
        path = folder / name
        if facts.gamma is None and path.exists():
            if path.stat().st_size > MAX_BYTES:
                raise DataError(f"{path}: is over the limit of {MAX_BYTES:,} bytes.")
            facts = Facts(path, **read(path))
    return facts


def _from_pickle(path: Path) -> dict[str, float]:
    frame = read_frame(path)
    if len(frame.index) != 1:
        raise DataError(f"{path}: must be a frame of one row, not {len(frame.index)}.")
    keys = [key for key in _KEYS if key in frame.columns]
    return {key: _number(str(path), key, frame[key][0]) for key in keys}


def _from_text(path: Path) -> dict[str, float]:
    from trainables.files import read_text  # a generator does not need its slow import

    text = unicodedata.normalize("NFKC", read_text(path))
    keys = {key.lower(): key for key in _KEYS}
    facts: dict[str, float] = {}
    for line_number, line in enumerate(text.splitlines(), 1):
        name, arrow, value = line.partition("#")[0].partition(">>>")
        key = keys.get(name.strip().lower())
        if arrow and key:
            where = f"{path}:{line_number}"
            number = _number(where, key, value.strip())
            if facts.setdefault(key, number) != number:
                raise DataError(f"{where}: {key} is given again, with another value.")
    return facts


def _number(where: str, key: str, value: Any) -> float:
    text = str(value)
    # gamma has no thousands and a count no fraction, so a separator can mean only one thing.
    if key == "gamma":
        text = text.replace(",", ".")
    elif re.fullmatch(r"\d{1,3}([,. ']\d{3})+", text):
        text = re.sub(r"\D", "", text)
    try:
        return float(text)
    except ValueError:
        raise DataError(f"{where}: {key} must be a number, not {str(value)[:40]!r}.") from None


def choose_gamma(given: float | None, stored: float | None, where: object, advice: str) -> float:
    """The option `gamma` if it is set, else what the file says."""
    if given is not None:
        return given
    if stored is None:
        raise DataError(f"{where}: gamma is missing. Set data.gamma, or {advice}.")
    if not 0 <= stored <= 1:
        raise DataError(f"{where}: gamma must be from 0 to 1, not {stored:g}.")
    return stored
