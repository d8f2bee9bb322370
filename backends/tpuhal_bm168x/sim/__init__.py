"""The simulator: what each instruction does, as micro-ops."""
