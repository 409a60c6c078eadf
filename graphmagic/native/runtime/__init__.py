"""Support code that every island shares: memory, threads, the stack and the interpreter's lock."""
