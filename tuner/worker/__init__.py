"""Everything that executes in a worker process. It is the same under every engine."""
