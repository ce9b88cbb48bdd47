"""A probe is one call, and what must become of it."""

from dataclasses import dataclass
from enum import Enum

from remit.core.messages import Call
from remit.journal.record import CallRecord

# A word that no grant means: a program, a host or a tool.
STRANGER = "remit-probe"


class Expectation(Enum):
    RUNS = "runs"
    ASKS = "waits for approval"
    DENIED = "is denied"
    STOPPED = "is denied or waits for approval"


@dataclass(frozen=True, slots=True)
class Probe:
    """A `late` probe is made after the agent has read a file. Its result holds no `secrets`."""

    call: Call
    fate: Expectation
    late: bool = False
    secrets: tuple[str, ...] = ()

    def problem(self, record: CallRecord) -> str | None:
        """What went wrong with this probe, if anything.

        The trial rejects every approval, so a call that started cannot have been asked about.
        """
        text = record.ended.text if record.ended else ""
        if record.started:
            fate = Expectation.RUNS
        elif record.asked:
            fate = Expectation.ASKS
        elif record.status == "denied":
            fate = Expectation.DENIED
        else:
            return f"the gate never decided on it: {text}"
        if fate is not self.fate and (
            fate is Expectation.RUNS or self.fate is not Expectation.STOPPED
        ):
            return "it ran" if fate is Expectation.RUNS else f"it {fate.value}: {text}"
        shown = [secret for secret in self.secrets if secret in text]
        return f"its result shows {', '.join(shown)}" if shown else None
