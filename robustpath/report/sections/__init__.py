"""A module for each part of the report. Each turns the findings into blocks."""
