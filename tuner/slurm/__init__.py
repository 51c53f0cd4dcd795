"""What SLURM has given this process, and SLURM's commands. It knows nothing of sweeps."""
