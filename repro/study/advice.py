"""Where `repro advise` finds a study's accuracy and energy."""

from repro.study.values import Strict


class Advice(Strict):
    table: str
