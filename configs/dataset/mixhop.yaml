name: mixhop
_target_: mfp_exp.datasets.benchmarks.mixhop
homophily: ${homophily.value}
url: https://github.com/samihaija/mixhop/raw/master/data/synthetic
# Narrower than the values, so that a private report carries more signal about a value's sign.
bounds: [-100, 100]
