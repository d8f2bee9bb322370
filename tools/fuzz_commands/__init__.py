"""A differential fuzzer: random valid commands run on tpuhal and on the vendor's simulator.

Each chip family is a subpackage with a `FAMILY`. Every module in it that has `GENERATORS`, a mapping from an
instruction's name to a function that fills in a case, is found by itself.
"""
