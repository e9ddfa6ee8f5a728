"""The program graph, its editor, and the protocol that a format implements.

The layers above import the everyday names from here.
"""

from graphlab.ir.block import Block
from graphlab.ir.schema import Signature, Slot

__all__ = ["Block", "Signature", "Slot"]
