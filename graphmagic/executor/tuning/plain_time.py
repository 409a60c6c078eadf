"""Works out what plain Python would have taken for native code's steps, from the steps that Python did take."""

from graphmagic.executor.tuning.policy import Ledger


class PlainTime:
    """The steps of a nest of loops can differ widely, so its time goes by laps: the steps of all its loops together.

    Python counts none. Its last steps are taken to have had as many as the first few that native code took after them.
    """

    def __init__(self) -> None:
        self.pace: float | None = None  # Python's time for a step.
        self.is_gauging = False  # The stretch under way has only those first few steps.
        self.laps = 0  # Of the stretch under way.
        self._per_lap: float | None = None

    def start_gauging(self) -> bool:
        self.is_gauging = self.pace is not None and self._per_lap is None
        return self.is_gauging

    def note(self, ledger: Ledger, steps: int, seconds: float, *, is_slower: bool) -> None:
        if self.is_gauging and self.pace and steps:
            self._per_lap = steps * self.pace / max(self.laps, 1)
        if self.pace is None:
            ledger.unmeasured += seconds
        else:
            plain = self.laps * self._per_lap if self._per_lap and self.laps else steps * self.pace
            # Steps may have grown longer since. Only a race can show that native code is the slower.
            ledger.replaced += plain if is_slower else max(plain, seconds)
        self.laps, self.is_gauging = 0, False
