name: synthetic
_target_: mfp_exp.datasets.synthetic.synthetic
num_nodes: 4000
num_features: 64
num_classes: 5
# The mean number of neighbours, before duplicate edges are merged.
degree: 10
homophily: ${homophily.value}
# The standard deviation of the class centres. That of the noise is 1.
signal: 0.5
# 0 gives uniform degrees. Values closer to 1 give a heavier tail.
tail: 0.5
seed: 0
bounds: [-2, 2]
