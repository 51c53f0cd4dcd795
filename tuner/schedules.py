"""A schedule is the list of the configurations that one run trains with, in turn."""

from typing import Any, NamedTuple


class Change(NamedTuple):
    """The run is saved at this step, and goes on from that state with these parameters.

    A schedule's first entry holds the parameters that the run begins with. An entry may repeat the
    one before it, since code that does not restore itself exactly must be restarted to be repeated.
    """

    after: float
    params: dict[str, Any]
