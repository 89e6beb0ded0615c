# One Slurm array task for each job. Needs `pip install ".[slurm]"` and a shared `out`.
defaults:
  - submitit_slurm

timeout_min: 60
cpus_per_task: 4
mem_gb: 8
array_parallelism: 64
