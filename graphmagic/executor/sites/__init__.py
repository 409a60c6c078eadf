"""The places at which instrumented code asks: a statement, a loop and a call."""
