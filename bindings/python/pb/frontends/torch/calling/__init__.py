"""Calling a graph that Dynamo has captured: its inputs, its programs and its results."""
