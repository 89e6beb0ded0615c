name: citeseer
_target_: mfp_exp.datasets.benchmarks.planetoid
folder: CiteSeer
url: https://github.com/kimiyoung/planetoid/raw/master/data
bounds: [0, 1]
