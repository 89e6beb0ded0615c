# Lightning's progress bar and summary of the net.
_target_: pytorch_lightning.Trainer
max_epochs: null
enable_progress_bar: true
enable_model_summary: true
