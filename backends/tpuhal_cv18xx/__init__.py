"""Sophgo's CV183x, CV182x, CV181x and CV180x."""
