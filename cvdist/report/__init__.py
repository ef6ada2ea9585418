"""Showing a result: as text, and as one HTML page."""
