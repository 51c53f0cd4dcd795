"""Scheduling on parallel machines with eligibility and setups, learned by REINFORCE."""
