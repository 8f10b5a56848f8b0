"""Purifying a folder of users' images."""

from robustpath.defences.folders.purifying import purify_folder

__all__ = ["purify_folder"]
