"""What the verifier needs to know, as this format spells it."""

from graphlab.dialects.paddle.reference import PaddleReference
from graphlab.dialects.paddle.spelling import PIR
from graphlab.dialects.paddle.table import PIR_OPS

REFERENCE = PaddleReference(PIR, PIR_OPS)
