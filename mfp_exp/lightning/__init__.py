"""A DataModule and a LightningModule that work with any Lightning Trainer."""

from mfp_exp.lightning.callbacks import KeepBestWeights
from mfp_exp.lightning.data import GraphDataModule, NodeDataModule
from mfp_exp.lightning.module import NodeModule

__all__ = ["GraphDataModule", "KeepBestWeights", "NodeDataModule", "NodeModule"]
