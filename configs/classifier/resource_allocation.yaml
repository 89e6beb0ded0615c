# For task=link.
name: resource_allocation
_target_: mfp_exp.link_prediction.allocation.ResourceAllocation
