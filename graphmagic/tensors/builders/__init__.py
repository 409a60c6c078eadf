"""Extends the builder of whole calls with the tensor API.

Each module adds to the one before it: `tensors`, `subgraphs`, `gradients`, `batching`, `loaded` and `cells`.
"""
