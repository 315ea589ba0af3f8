"""Plain torch parts, for any loop and any data. `examples/plain_loop.py` trains them."""

from allpairs.models.agreement import AgreementLoss
from allpairs.models.comparing import ComparingNet
from allpairs.models.counting import CountingNet
from allpairs.models.heads import CosineHead
from allpairs.models.rule import RuleHead
from allpairs.models.sparse import SparseTrunk
from allpairs.models.trunks import DenseTrunk
from allpairs.models.typenet import TypeNet
from allpairs.models.winograd import with_winograd
from allpairs.training.muon import Muon

__all__ = [
    "AgreementLoss",
    "ComparingNet",
    "CosineHead",
    "CountingNet",
    "DenseTrunk",
    "Muon",
    "RuleHead",
    "SparseTrunk",
    "TypeNet",
    "with_winograd",
]
