"""Transitions for policy evaluation: generated, or read from disk."""
