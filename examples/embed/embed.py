"""usage: embed.py MINILM.pbart. It does what embed.c does."""

import sys

import numpy as np

import pb

graph = pb.Graph()
w = graph.weight("w", np.array([[1, -1], [2, 0], [3, 1]], np.float32))
graph.output("y", pb.ops.relu(graph.input("x", "f32", [1, 3]) @ w))
context = pb.compile(graph).context()
print(context.device, *(f"{y:g}" for y in context([[1, 2, 3]]).flat))

states = pb.load(sys.argv[1])([[101, 7592, 2088, 102]], [[1] * 4], [[0] * 4])
digest = 0
for bits in states.view(np.uint32).ravel().tolist():
    digest = (digest * 31 + bits) % 2**32
print(f"{digest:08x}")
