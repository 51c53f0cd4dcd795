"""What to try next, whom to stop and who won. Knows nothing of Ray; imports Optuna late."""
