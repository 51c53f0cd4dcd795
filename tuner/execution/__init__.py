"""Runs trials: in this process, or in cohorts on Ray Tune."""
