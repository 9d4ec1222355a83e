"""Random causal worlds with known roles. The library's fitted numbers come from them."""

from simulation.kinds import KINDS, draw_world
from simulation.worlds import Change, Table, World

__all__ = ["KINDS", "Change", "Table", "World", "draw_world"]
