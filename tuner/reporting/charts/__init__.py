"""What to draw of a sweep, as plain data. The page and the figures each draw it in their way."""
