# A control: mfp_plus without its features.
name: structure
_target_: mfp_exp.methods.mfp_plus.StructureOnly
width: 256
depth: 8
