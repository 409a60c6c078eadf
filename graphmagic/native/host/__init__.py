"""What native code relies on in this process: the system, and the insides of CPython and NumPy."""
