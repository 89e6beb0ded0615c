# A control: mfp_plus without its other views.
name: joint
_target_: mfp_exp.methods.joint.JointView
width: 256
depth: 8
balance: 1
