"""Compiles LLVM IR, caches it and loads it. Nothing else imports llvmlite."""
