name: pubmed
_target_: mfp_exp.datasets.benchmarks.planetoid
folder: PubMed
url: https://github.com/kimiyoung/planetoid/raw/master/data
bounds: [0, 1]
