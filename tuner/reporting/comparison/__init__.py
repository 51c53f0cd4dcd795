"""Compares tuned learners across tasks: the table, its statistics and its reasons for doubt."""
