"""A child process that answers pickled requests, so that a crash or a hang costs only one."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from graphlab._support.forking import crash
from graphlab.errors import GraphlabError


class Child:
    """Python with these arguments. It starts on first use, and again after a crash."""

    def __init__(self, name: str, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        self.name, self.arguments, self.environment = name, arguments, environment
        self.process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def ask(self, request: object, seconds: float) -> Any:
        """The answer to one request. Raises GraphlabError if the child dies or takes too long."""
        with self._lock:
            if self.process is None or self.process.poll() is not None:
                self.stop()
                self.process = subprocess.Popen(
                    [sys.executable, "-P", *self.arguments],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env={**os.environ, **self.environment},
                )
            process = self.process
            assert process.stdin and process.stdout
            deadline, timer = time.monotonic() + seconds, threading.Timer(seconds, process.kill)
            timer.daemon = True
            timer.start()
            try:
                pickle.dump(request, process.stdin)
                process.stdin.flush()
                return pickle.load(process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                is_late = time.monotonic() >= deadline
                self.stop()
                fate = f"needed more than {seconds:g} s" if is_late else crash(process.returncode)
                raise GraphlabError(f"{self.name} {fate}") from error
            except BaseException:
                self.stop()  # or the next request would get this one's answer
                raise
            finally:
                timer.cancel()

    def stop(self) -> None:
        """End the process, if there is one."""
        process, self.process = self.process, None
        if process is not None:
            with suppress(subprocess.TimeoutExpired, OSError):
                process.communicate(timeout=1)  # the end of its input tells it to go
            process.kill()
            process.wait()
