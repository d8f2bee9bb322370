"""Model files: the neutral records, and the formats that store them."""
