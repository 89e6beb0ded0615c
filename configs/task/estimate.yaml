name: estimate
_target_: mfp_exp.experiments.tasks.estimate.estimate
# The nodes are not split, so protocol.largest_component does not apply.
splits: false
confidence: 0.95
