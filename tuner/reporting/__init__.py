"""Turns a `Result` into text, tables, sweep files, pages and figures."""
