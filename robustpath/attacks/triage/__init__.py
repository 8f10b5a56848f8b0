"""Triage: every tile gets a short look, and only those that could still be fooled get more."""

from robustpath.attacks.triage.attack import Triage

__all__ = ["Triage"]
