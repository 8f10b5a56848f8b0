"""Devices and precision, seeds, and work that resumes."""
