# @package _global_
defaults:
  - override /sparsity: none

# The modules from which the model may import classes of your own. Importing one runs its code.
trusted_modules: []

task:
  name: predict
  _target_: mfp_exp.experiments.tasks.predict.predict
  # The nodes are not split, so protocol.largest_component does not apply.
  splits: false
  # For a model from task=link: new neighbours for each node, or a file of pairs to score instead.
  suggestions: 10
  pairs: null
