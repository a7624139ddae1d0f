"""Capturing a PyTorch function as a graph of the ops that have rules, with its meaning intact."""
