"""Population-based training: its first members, their pauses, and the selection among them."""
