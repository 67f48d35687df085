from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from edged.adapters.modbus.handshake import MISSED, OUTCOMES, Control, Handshake, Status
from edged.model.finding import Finding


class SlowCamera:
    """Answers only when the test says so."""

    def __init__(self):
        self.accepted, self.refused, self.pending = [], [], []

    def is_ready(self):
        return True

    def recipes(self):
        return ["default"]

    def active_recipe(self):
        return "default"

    def change_over(self, recipe, on_done):
        on_done(None if recipe == "default" else "no such recipe")

    def trigger(self, part_id, refusal):
        (self.refused if refusal else self.accepted).append(int(part_id))
        self.pending += [] if refusal else [part_id]


@given(st.lists(st.integers(0, 15) | st.integers(0, 65535) | st.sampled_from(sorted(OUTCOMES)), max_size=60))
def test_whatever_the_plc_writes_no_result_is_stale_or_lost(steps):
    camera = SlowCamera()
    handshake, last, held, edges = Handshake(camera), 15, None, 0
    for number, step in enumerate(steps, 1):
        if isinstance(step, int):
            handshake.write([step, 0, number, step % 2])
            held = None if step & ~last & Control.RESULT_ACK else held
            edges += bool(step & ~last & Control.TRIGGER)
            last = step
        elif camera.pending:
            verdict = SimpleNamespace(part_id=camera.pending.pop(), recipe="default", replayed=False)
            for verdict.finding in (Finding.refused(MISSED), Finding(step)):  # a missed trigger may have the same id
                handshake.on_verdict(verdict)
            held = OUTCOMES[step]
        status, _, _, part, *_, missed = handshake.read()[:9]
        assert status & (Status.RESULT_VALID | sum(OUTCOMES.values())) == (Status.RESULT_VALID | held if held else 0)
        assert part == (camera.accepted[-1] if held else 0)
        assert len(camera.pending) + bool(held) + bool(status & Status.READY) <= 1
        assert (len(camera.accepted) + len(camera.refused), len(camera.refused)) == (edges, missed)


def test_a_trigger_that_is_high_from_before_the_start_is_not_a_part():
    camera = SlowCamera()
    handshake = Handshake(camera)
    handshake.write([Control.TRIGGER, 0, 1, 0])
    assert not camera.accepted and handshake.read()[0] == 0
