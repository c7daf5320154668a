"""How the working-set solver tries again after some values of a window have failed their certificate."""

from dataclasses import dataclass

from shrinkage.arrays import Array

# The effort made for a value that keeps failing: as usual, in float64, and alone with exact steps.
QUICK, DOUBLE, CAREFUL = range(3)
# A gap this large, with no column missed, is a solve that went astray and not one that nearly finished.
ASTRAY = 0.05
_NO_VIOLATION = 1 + 1e-9


@dataclass
class Retries:
    """The next window's width and effort. Unless `patient`, a value gets only one try."""

    widest: int
    patient: bool
    width: int
    effort: int = QUICK
    # Whether the last value to be finished, or the one at hand, needed more effort.
    retried: bool = False
    # Whether two values in a row have. Once may be chance; twice, float32 has reached its limit.
    needs_double: bool = False

    def assess(self, gaps: Array, passed: int, violation: Array, exact: bool) -> tuple[int, int]:
        """How many of a window's solutions are final, and how many are worth keeping as starts.

        `violation` is that of the values from the first that failed. An `exact` solve has no gap to meet.
        """
        final, kept = passed, len(gaps)
        missed = violation > _NO_VIOLATION  # Never for NaN, which more columns would not mend.
        complete, first_complete = not missed.any(), not missed[:1].any()
        if exact:
            final = int(first_complete)
        elif passed == len(gaps):
            self.width = min(2 * self.width, self.widest)
        elif complete or (passed == 0 and first_complete):
            last_try = self.effort == CAREFUL or not self.patient
            if not gaps[passed] <= ASTRAY or (complete and not gaps.max() <= ASTRAY):
                # The values differ too much to share a Hessian, and what they reached is no guide.
                self.width, kept = max(self.width // 3, 1), max(passed, last_try)
            if passed == 0:
                self.needs_double |= self.retried
                self.effort, self.retried, final = self.effort + 1, True, int(last_try)
        if final:
            self.effort, self.retried = QUICK, self.effort > QUICK
        return final, kept
