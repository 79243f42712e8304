"""Checkpoints with seeded random weights, written by the real libraries.

A maker fills a folder with the files that a conversion reads, and no others. It returns the largest tensor's bytes.
"""
