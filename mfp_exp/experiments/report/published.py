"""Published results, for comparison with the measured ones."""

_METHODS = ("pagnn", "gcnmf", "pe", "lp", "fp", "rfp", "mfp", "full")
_ACCURACIES = {
    "cora": (58.0, 34.5, 76.3, 74.6, 78.2, 79.3, 80.1, 80.39),
    "citeseer": (46.0, 30.6, 65.8, 64.6, 65.4, 65.8, 66.2, 67.48),
    "pubmed": (54.2, 39.8, 73.7, 73.8, 74.2, 74.8, 76.2, 77.36),
}
# Harari and Unger (2025), Table 2.
TABLE2_ACCURACIES = {
    name: dict(zip(_METHODS, row, strict=True)) for name, row in _ACCURACIES.items()
}

# Sajadmanesh and Gatica-Perez (2021): accuracy by the features' epsilon.
LPGNN_ACCURACIES = {
    "cora": {0.01: 68.0, 0.1: 64.6, 1: 83.9, 2: 84.0},
    "pubmed": {0.01: 78.9, 0.1: 82.7, 1: 82.9, 2: 82.9},
}

# FSD-CAP's table of link prediction: an autoencoder's AUC with 99.5% of the entries missing.
LINK_AUCS = {
    method: dict(zip(("cora", "citeseer", "pubmed", "photo", "computers"), row, strict=True))
    for method, row in {
        "fp": (87.0, 82.4, 86.3, 95.0, 93.0),
        "pcfi": (86.9, 83.0, 84.5, 97.1, 95.6),
        "fsd_cap": (90.0, 87.7, 88.5, 98.2, 97.7),
        "full": (92.1, 91.0, 96.9, 97.9, 97.4),
    }.items()
}
