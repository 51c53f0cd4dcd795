"""Hydra's way into tuner. `hydra_plugins` is a namespace package, and has no `__init__.py`."""
