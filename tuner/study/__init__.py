"""A sweep's state and decisions, with no worker attached."""
