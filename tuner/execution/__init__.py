"""Holds only the documented import path of `start_ray`."""
