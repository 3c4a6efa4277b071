"""Lets the runs that start or end together do so one after another, and starts first.

Hundreds of threads that share the interpreter would all finish late, with their slots empty
meanwhile. In turn, the first slots are filled again while the last runs are still being read.
"""

import random
import threading
import time
from collections import deque

# Copying inputs or reading a long log must not hold the others up.
LONGEST_TURN_S = 0.02


class Turns:
    def __init__(self, longest_s: float = LONGEST_TURN_S) -> None:
        self._longest_s = longest_s
        self._lock = threading.Lock()
        self._starting: deque[tuple[int, threading.Event]] = deque()
        self._ending: deque[tuple[int, threading.Event]] = deque()
        self._holder: int | None = None
        self._expires = 0.0

    def take(self, *, is_starting: bool) -> None:
        """Wait for this thread's turn."""
        called = threading.Event()
        with self._lock:
            queue = self._starting if is_starting else self._ending
            queue.append((threading.get_ident(), called))
        while not called.is_set():
            with self._lock:
                if time.monotonic() >= self._expires:
                    self._call_next()
            # Between them, those who wait look twice in a turn's time, and not all at once.
            called.wait(random.uniform(0, min(self._longest_s * self.waiting(), 0.5)))

    def end(self) -> None:
        with self._lock:
            if self._holder == threading.get_ident():
                self._call_next()

    def waiting(self) -> int:
        return len(self._starting) + len(self._ending)

    def _call_next(self) -> None:
        self._holder, self._expires = None, 0.0
        if queue := self._starting or self._ending:
            self._holder, called = queue.popleft()
            self._expires = time.monotonic() + self._longest_s
            called.set()


turns = Turns()
