checkpoint:
  _target_: pytorch_lightning.callbacks.ModelCheckpoint
  # null means the job's checkpoints/ directory.
  dirpath: null
  monitor: val/score
  mode: max
