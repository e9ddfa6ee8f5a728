"""What the verifier needs to know, as this format spells it."""

from graphlab.dialects.paddle.reference import PaddleReference
from graphlab.dialects.paddle.spelling import LEGACY
from graphlab.dialects.paddle.table import LEGACY_OPS

REFERENCE = PaddleReference(LEGACY, LEGACY_OPS)
