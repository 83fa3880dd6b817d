"""Figures, as a study declares them."""

from repro.study.values import Strict


class Figure(Strict):
    table: str
