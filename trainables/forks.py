"""A fork loads another run's state into a learner that was built with other parameters."""

from trainables.errors import Failed
from trainables.learner import Params, State


def saved_params(state: State, own: Params) -> Params:
    """The parameters that `state` was saved under. One that lists none counts as having `own`."""
    saved: Params = state.get("params", own)
    return saved


def size_mismatch(part: str) -> Failed:
    """The error for a saved `part` whose size is not the one that the parameters ask for."""
    return Failed(
        f"The saved state does not fit these parameters: its part {part!r} has another size. "
        "A run that starts from it cannot change a width, a depth or a number of environments."
    )
