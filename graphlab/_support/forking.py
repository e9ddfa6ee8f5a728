"""Runs native code that may end its process, in a copy of the process."""

from __future__ import annotations

import faulthandler
import os
import pickle
import signal
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, NoReturn, TypeVar, cast

from graphlab.errors import GraphlabError

T = TypeVar("T")
CAN_FORK = sys.platform != "win32"


def forked(work: Callable[[], T], seconds: float) -> T:
    """What `work` gives in a child process. Without `CAN_FORK`, it runs in this one.

    Raises GraphlabError with the message of what it raised, or if it crashed, and TimeoutError.
    """
    if sys.platform == "win32":
        return work()
    result, message = None, "it gave no answer"
    reading, writing = os.pipe()
    with open(reading, "rb") as source, open(writing, "wb") as sink:
        with warnings.catch_warnings(action="ignore"):  # of threads, which the child never meets
            child = os.fork()
        if not child:
            _serve(work, sink, seconds)
        sink.close()
        try:
            with suppress(EOFError, pickle.UnpicklingError):  # its exit code tells why
                result, message = pickle.load(source)
        except BaseException:
            os.kill(child, signal.SIGKILL)
            raise
        finally:
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code == -signal.SIGALRM:
        raise TimeoutError
    if code:
        raise GraphlabError(f"it {crash(code)}")
    if message is not None:
        raise GraphlabError(message)
    return cast(T, result)


def crash(code: int) -> str:
    """How a process ended, in words. A negative exit code is a signal.

    >>> crash(7), crash(-9)
    ('crashed (exit code 7)', 'was killed, perhaps for lack of memory')
    """
    if code == -9:
        return "was killed, perhaps for lack of memory"
    names = {-each: each.name for each in signal.Signals}
    return f"crashed ({names.get(code, f'exit code {code}')})"


def _serve(work: Callable[[], object], sink: BinaryIO, seconds: float) -> NoReturn:
    code = 1
    try:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        faulthandler.disable()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        answer: tuple[object, str | None]
        try:
            answer = work(), None
        except Exception as error:
            answer = None, str(error)
        pickle.dump(answer, sink, protocol=5)  # which copies no array
        sink.flush()
        code = 0
    finally:
        os._exit(code)
