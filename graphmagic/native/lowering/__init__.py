"""Lowers an island's statements and control flow, with its entries and side exits."""
