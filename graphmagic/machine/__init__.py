"""A small typed language for writing machine code, which prints as LLVM IR. Nothing here imports llvmlite."""
