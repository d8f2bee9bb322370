"""Simulators of the CV18xx chips."""
