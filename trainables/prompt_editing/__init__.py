"""Test-time prompt editing for a masked language model, learned by PPO."""
