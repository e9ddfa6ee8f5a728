"""Completes program text that was typed by hand."""

from functools import partial

from graphlab.dialects.paddle.pir.read import read_program
from graphlab.dialects.paddle.text_defaults import completed, settle

__all__ = ["complete", "settle"]

complete = partial(completed, read_program=read_program)
