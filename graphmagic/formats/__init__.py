"""Graphs as files that other programs read: MindIR in both directions, and ONNX."""
