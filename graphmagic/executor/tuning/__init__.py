"""Decides what is worth watching and compiling. It only ever affects speed."""
