"""`robustpath doctor`: what would go wrong on this machine, and what a workspace's run will need."""

from robustpath.doctor.examining import examine

__all__ = ["examine"]
