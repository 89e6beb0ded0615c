"""What a job does: plain functions from a `Job` to an `TaskResult`, unaware of Hydra and W&B."""
