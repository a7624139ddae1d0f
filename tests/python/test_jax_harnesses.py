"""JAX's own harnesses for its primitives. A run takes a seeded part of them, unless it is full."""

import random
import re

import pytest

import jax_harnesses
from agreement import IS_FULL_RUN

# All that pb refuses, by a pattern for the harness's name.
REFUSED = {
    r"eig_": "pb has eigenvalues only of symmetric matrices",
    r"rng_bit_generator_.*THREE_FRY": "its order of bits is XLA's own, and is not documented",
    r"conv_.*lhs_int(16|32).*preferred_int": "pb convolves only 8-bit integers",
}
SEED, SAMPLED_GROUPS, BATCH = 0, 8, 24

chance = random.Random(SEED)
GROUPS = jax_harnesses.GROUPS
if not IS_FULL_RUN:
    names = chance.sample(sorted(GROUPS), SAMPLED_GROUPS)
    GROUPS = {"sample": [chance.choice(GROUPS[name]) for name in names]}


def is_listed(harness):
    return any(re.match(pattern, harness.fullname) for pattern in REFUSED)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("group", GROUPS)
def test_each_harness_agrees_or_is_listed_as_refused(group):
    harnesses, failures = GROUPS[group], []
    for first in range(0, len(harnesses), BATCH):
        batch = harnesses[first : first + BATCH]
        for harness, verdict in zip(batch, jax_harnesses.verdicts(batch), strict=True):
            if not verdict.startswith("refused" if is_listed(harness) else "passed"):
                failures.append(f"{harness}\n{verdict}")
    assert not failures, "\n\n".join(failures)


def test_nine_in_ten_are_not_listed():
    every = [harness for listed in jax_harnesses.GROUPS.values() for harness in listed]
    assert sum(map(is_listed, every)) < len(every) / 10
