"""How the capacity-achieving prior approaches its limit as k grows."""

from capacity.study.result import Study
from capacity.study.sweep import converge

__all__ = ["Study", "converge"]
