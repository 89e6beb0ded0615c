# Early stopping on the validation loss, in addition to that of protocol.patience.
early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: val/loss
  patience: 20
