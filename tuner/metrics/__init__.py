"""Turns what a run reports into rows of its history. Workers and `Study` both do that."""
