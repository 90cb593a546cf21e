"""Kernels: descriptions of small loops, with shapes as constants, that write themselves as LLVM IR."""
