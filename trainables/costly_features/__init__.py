"""Classification with costly features by deep Q-learning (Janisch, Pevný and Lisý, 2019)."""
