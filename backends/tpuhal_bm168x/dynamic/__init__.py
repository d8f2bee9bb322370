"""Dynamic subnets, simulated layer by layer where a chip's firmware would turn their IR into commands."""
