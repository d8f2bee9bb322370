"""The CV18xx instruction set: descriptors, command buffers and addresses."""
