"""The process that runs a sweep: it gives the study's decisions to workers as orders."""
