"""The HTTP server that runs a lab's sweeps as Ray jobs, and its client."""
