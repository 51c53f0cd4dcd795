"""Proximal policy optimisation: a core that knows no environment, and a Gymnasium learner."""
