"""Differential evolution whose operators a PPO policy chooses for each individual."""
