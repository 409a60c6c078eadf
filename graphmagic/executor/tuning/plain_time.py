"""Works out what plain Python would have taken for native code's steps, from the steps that Python did take."""

import math

from graphmagic.executor.tuning.policy import Account, Ledger


class PlainTime:
    """The steps of a nest of loops can differ widely, so its time goes by laps: the steps of all its loops together.

    Python only counts them while it is watched. Its last steps are taken to have had as many as the first few that
    native code took after them.
    """

    def __init__(self) -> None:
        self.pace: float | None = None  # Python's time for a step.
        self.is_gauging = False  # The stretch under way has only those first few steps.
        self.laps = 0  # Of the stretch under way.
        self._per_lap: float | None = None
        self._longest_lap = self._quickest_native_lap = math.inf

    def learn_from(self, account: Account) -> None:
        if account.is_well_timed or self.pace is None:
            self.pace, self._longest_lap = account.plain_pace or self.pace, account.longest_lap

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
            plain = min(plain, self.laps * self._longest_lap) if self.laps > steps + 1 else plain
            # Only a race can show that native code is the slower.
            ledger.replaced += plain if is_slower else max(plain + self._growth(self.laps or steps, seconds), seconds)
        ledger.laps += self.laps
        self.laps, self.is_gauging = 0, False

    def _growth(self, laps: int, seconds: float) -> float:
        """Return how much longer these laps took than earlier ones, as on larger arrays. Python would lose as much."""
        if not laps:
            return 0.0
        self._quickest_native_lap = min(self._quickest_native_lap, seconds / laps)
        return seconds - laps * self._quickest_native_lap
