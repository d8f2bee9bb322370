"""A BM1684X card, driven through the vendor's libbmlib."""
