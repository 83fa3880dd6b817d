"""What one component used in one window."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reading:
    component: str  # gpu | cpu | ram | board; a board's figure contains the other three
    joules: float | None  # None where unknown, with the reason in `note`
    seconds: float
    source: str  # which counter or model; "none" if there is neither
    measured: bool  # a sensor's joules, not a model's
    short: bool  # too short for this sensor alone: pool consecutive windows
    shared: bool  # other processes used this GPU, or a real share of this host's CPU
    note: str | None  # why joules is None, or what was corrected
