"""The compiled form of micro-ops: vector kernels built with LLVM, and the threads that run them."""
