"""Resolves the code and the data of a sweep once, and packs them for other machines."""
