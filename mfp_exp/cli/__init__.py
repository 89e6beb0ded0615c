"""The command line: Hydra's side of a job, sweeps, and W&B. Heavy imports come late."""
