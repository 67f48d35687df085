"""The handshake of one station, as a state machine over registers. It knows nothing of the network."""

import math
import struct
import time
from collections.abc import Callable, Sequence
from enum import IntFlag
from typing import Protocol

from edged.codes import Code, Refusal
from edged.model.finding import Finding
from edged.model.kinds import kind_number
from edged.model.manifest import MAX_POCKETS
from edged.verdict import Verdict

INPUTS = 4
"""Registers 0 to 3 are the PLC's: control, part id (high and low word), recipe number."""
POCKET_WORDS = MAX_POCKETS // 16
OUTPUT_START, OUTPUTS = 100, 10 + POCKET_WORDS
HEARTBEATS_PER_S = 10
NO_RECIPE = 0xFFFF
MISSED = Refusal(Code.MISSED_TRIGGER, "missed trigger: the last result was not yet acknowledged")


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


class StationControl(Protocol):
    """What the handshake needs of a station."""

    def is_ready(self) -> bool: ...
    def recipes(self) -> list[str]: ...
    def active_recipe(self) -> str: ...
    def trigger(self, part_id: str, refusal: Refusal | None) -> None: ...
    def change_over(self, recipe: str, on_done: Callable[[str | None], None]) -> None: ...


class Handshake:
    def __init__(self, station: StationControl) -> None:
        self._station = station
        # As if every bit were high: one that is high from before we started is not an edge.
        self._control = Control(15)
        self._latched = Status(0)
        self._open_part: str | None = None
        self._result = [0] * 5
        self._details = _details_of(None)
        self._missed = 0
        self._loads = 0

    def write(self, registers: Sequence[int]) -> None:
        """The PLC's registers, after each write that includes the control word."""
        control = Control(registers[0] & 15)
        rose = control & ~self._control
        self._control = control
        if Control.RESULT_ACK in rose:
            self._latched &= ~(Status.RESULT_VALID | Status.PASS | Status.FAIL | Status.NOT_INSPECTED)
            self._result, self._details = [0] * 5, _details_of(None)
        if Control.CLEAR_MISSED in rose:
            self._latched &= ~Status.MISSED_TRIGGER
        if Control.TRIGGER not in control:
            self._latched &= ~Status.TRIGGER_ACK
        if Control.LOAD_RECIPE not in control:
            self._latched &= ~(Status.RECIPE_DONE | Status.RECIPE_ERROR)
        if Control.TRIGGER in rose:
            self._trigger(str(registers[1] << 16 | registers[2]))
        if Control.LOAD_RECIPE in rose:
            self._load(registers[3])

    def read(self) -> list[int]:
        """Status, heartbeat, result (two words of id, recipe, two of score), active recipe, missed, details."""
        status = self._latched
        if not self._station.is_ready():
            status |= Status.FAULT
        elif not self._is_busy() and not self._control & (Control.TRIGGER | Control.RESULT_ACK):
            status |= Status.READY
        heartbeat, active = int(time.monotonic() * HEARTBEATS_PER_S), self._number(self._station.active_recipe())
        return [int(status), heartbeat & 0xFFFF, *self._result, active, self._missed & 0xFFFF, *self._details]

    def on_verdict(self, verdict: Verdict) -> None:
        """Any verdict of the station. Only that of the open part becomes the result."""
        if verdict.part_id != self._open_part or verdict.replayed or verdict.finding.code is Code.MISSED_TRIGGER:
            return
        score = math.nan if verdict.finding.score is None else verdict.finding.score
        words = struct.unpack(">5H", struct.pack(">IHf", int(verdict.part_id), self._number(verdict.recipe), score))
        self._result, self._open_part = list(words), None
        self._details = _details_of(verdict.finding)
        self._latched |= Status.RESULT_VALID | OUTCOMES[verdict.finding.verdict]

    def _trigger(self, part_id: str) -> None:
        if self._is_busy():
            self._latched |= Status.MISSED_TRIGGER
            self._missed += 1
            self._station.trigger(part_id, MISSED)
        else:
            self._latched |= Status.TRIGGER_ACK
            self._open_part = part_id
            self._station.trigger(part_id, None)

    def _is_busy(self) -> bool:
        return self._open_part is not None or Status.RESULT_VALID in self._latched

    def _load(self, number: int) -> None:
        self._loads += 1
        request = self._loads

        def done(error: str | None) -> None:
            if request == self._loads and Control.LOAD_RECIPE in self._control:
                self._latched |= Status.RECIPE_ERROR if error else Status.RECIPE_DONE

        names = self._station.recipes()
        self._station.change_over(names[number] if number < len(names) else f"number {number}", done)

    def _number(self, recipe: str) -> int:
        names = self._station.recipes()
        return names.index(recipe) if recipe in names else NO_RECIPE


def _details_of(finding: Finding | None) -> list[int]:
    """The kind's number, and then a bit for each pocket of a tray that must not be shipped."""
    if finding is None:
        return [kind_number(None)] + [0] * POCKET_WORDS
    pockets = 0
    views = list(finding.views.values()) or [finding]
    for view in views:
        if view.verdict != "pass" and not view.parts:  # nothing says which are good
            pockets = (1 << MAX_POCKETS) - 1
        for number, part in enumerate(view.parts or ()):
            if part["verdict"] != "pass":
                pockets |= 1 << number
    words = [(pockets >> (16 * word)) & 0xFFFF for word in range(POCKET_WORDS)]
    return [kind_number(finding.kind), *words]
