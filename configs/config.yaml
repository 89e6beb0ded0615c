# A group may override the default of an earlier one: dataset=table sets sparsity=none, for example.
defaults:
  - _self_
  - protocol: benchmark
  - classifier: gcn
  - sparsity: extreme
  - eta: paper
  - gamma: paper
  - homophily: high
  - method: mfp
  - dataset: synthetic
  - task: classify
  - trainer: default
  - callbacks: none
  - logger: offline
  - experiment: null
  - override hydra/sweeper: resuming
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
out: outputs/run
device: auto
dataset:
  # Keep edge directions. If false, every edge is treated as undirected.
  directed: false
# For task=predict: the model directory that a job or `save` wrote.
model: null
# The privacy budget of task=release and method=private_mfp.
epsilon: 1
# Scale numeric columns to mean 0 and standard deviation 1, using their observed values.
standardise: ${protocol.standardise}
# Turns off the defaults that depend on the input's size. Any classifier override sets it.
explicit_classifier: false
# The memory limit of a job. null means the available memory.
memory_gb: null
# Distribute propagation over Ray workers. With no address, a local Ray cluster starts.
ray:
  enabled: false
  address: null
  workers: null
progress: true
# The experiments that use this job, and any labels of your own.
tags: []
experiment:
  name: null

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${out}
    subdir: .
  job:
    chdir: false
