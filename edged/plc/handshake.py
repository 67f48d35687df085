"""The handshake of one station, as a state machine over registers. It knows nothing of the network."""

import math
import struct
import threading
import time
from collections.abc import Callable, Sequence
from enum import IntFlag
from typing import Protocol

from edged.verdict import Verdict

INPUTS = 4
"""Registers 0 to 3 are the PLC's: control, part id (high and low word), recipe number."""
OUTPUT_START, OUTPUTS = 100, 9
HEARTBEATS_PER_S = 10
NO_RECIPE = 0xFFFF


class Control(IntFlag):
    TRIGGER = 1
    RESULT_ACK = 2
    LOAD_RECIPE = 4
    CLEAR_MISSED = 8


class Status(IntFlag):
    READY = 1
    TRIGGER_ACK = 2
    RESULT_VALID = 4
    PASS = 8
    FAIL = 16
    NOT_INSPECTED = 32
    MISSED_TRIGGER = 64
    FAULT = 128
    RECIPE_DONE = 256
    RECIPE_ERROR = 512


OUTCOMES = {"pass": Status.PASS, "fail": Status.FAIL, "not_inspected": Status.NOT_INSPECTED}


class Camera(Protocol):
    """What the handshake needs of a station."""

    def is_ready(self) -> bool: ...
    def recipes(self) -> list[str]: ...
    def active_recipe(self) -> str: ...
    def trigger(self, part_id: str, on_verdict: Callable[[Verdict], None] | None, refusal: str | None) -> None: ...
    def change_over(self, recipe: str, on_done: Callable[[str | None], None]) -> None: ...


class Handshake:
    """`write` and `read` come from one thread; verdicts and changeovers finish on others."""

    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._lock = threading.Lock()
        # As if every bit were high: one that is high from before we started is not an edge.
        self._control = Control(15)
        self._latched = Status(0)
        self._inspecting = False
        self._result = [0] * 5
        self._missed = 0
        self._loads = 0

    def write(self, registers: Sequence[int]) -> None:
        """The PLC's registers, after each write that includes the control word."""
        control = Control(registers[0] & 15)
        part_id = registers[1] << 16 | registers[2]
        with self._lock:
            rose, self._control = control & ~self._control, control
            if Control.RESULT_ACK in rose:
                self._latched &= ~(Status.RESULT_VALID | Status.PASS | Status.FAIL | Status.NOT_INSPECTED)
                self._result = [0] * 5
            if Control.CLEAR_MISSED in rose:
                self._latched &= ~Status.MISSED_TRIGGER
            if Control.TRIGGER not in control:
                self._latched &= ~Status.TRIGGER_ACK
            if Control.LOAD_RECIPE not in control:
                self._latched &= ~(Status.RECIPE_DONE | Status.RECIPE_ERROR)
            busy = self._is_busy()
            if Control.TRIGGER in rose and busy:
                self._latched |= Status.MISSED_TRIGGER
                self._missed += 1
            elif Control.TRIGGER in rose:
                self._latched |= Status.TRIGGER_ACK
                self._inspecting = True
        # The station may answer at once, on this thread, so it is called without the lock.
        if Control.TRIGGER in rose and busy:
            self._camera.trigger(str(part_id), None, "missed trigger: the last result was not yet acknowledged")
        elif Control.TRIGGER in rose:
            self._camera.trigger(str(part_id), self._on_verdict, None)
        if Control.LOAD_RECIPE in rose:
            self._load(registers[3])

    def read(self) -> list[int]:
        """Status, heartbeat, result (part id high and low, recipe, score high and low), active recipe, missed."""
        working, active = self._camera.is_ready(), self._number(self._camera.active_recipe())
        with self._lock:
            status = self._latched
            if not working:
                status |= Status.FAULT
            elif not self._is_busy() and not self._control & (Control.TRIGGER | Control.RESULT_ACK):
                status |= Status.READY
            heartbeat = int(time.monotonic() * HEARTBEATS_PER_S)
            return [int(status), heartbeat & 0xFFFF, *self._result, active, self._missed & 0xFFFF]

    def _is_busy(self) -> bool:
        return self._inspecting or Status.RESULT_VALID in self._latched

    def _on_verdict(self, verdict: Verdict) -> None:
        score = math.nan if verdict.finding.score is None else verdict.finding.score
        words = struct.unpack(">5H", struct.pack(">IHf", int(verdict.part_id), self._number(verdict.recipe), score))
        with self._lock:
            self._result, self._inspecting = list(words), False
            self._latched |= Status.RESULT_VALID | OUTCOMES[verdict.finding.verdict]

    def _load(self, number: int) -> None:
        self._loads += 1
        request = self._loads

        def done(error: str | None) -> None:
            with self._lock:
                if request == self._loads and Control.LOAD_RECIPE in self._control:
                    self._latched |= Status.RECIPE_ERROR if error else Status.RECIPE_DONE

        names = self._camera.recipes()
        self._camera.change_over(names[number] if number < len(names) else f"number {number}", done)

    def _number(self, recipe: str) -> int:
        names = self._camera.recipes()
        return names.index(recipe) if recipe in names else NO_RECIPE
