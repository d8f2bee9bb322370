"""Sophgo's BM1684X and BM1688."""
