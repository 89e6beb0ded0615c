# Any other argument of the Trainer can be added: +trainer.gradient_clip_val=1.
_target_: pytorch_lightning.Trainer
# null means classifier.epochs, or else protocol.epochs.
max_epochs: null
