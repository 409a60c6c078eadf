"""MindIR, the protobuf format of MindSpore."""
