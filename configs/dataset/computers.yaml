name: computers
_target_: mfp_exp.datasets.benchmarks.amazon
folder: Computers
url: https://github.com/shchur/gnn-benchmark/raw/master/data/npz
bounds: [0, 1]
