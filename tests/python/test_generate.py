"""A sequence's tokens depend on its prompt and its settings, and on nothing else in the batch."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy

import pb
from agreement import IS_FULL_RUN
from checkpoints import FEW_SIZES, SIZES, write_llama

RANDOM = np.random.default_rng(0)
PROMPTS = [RANDOM.integers(0, SIZES["vocab_size"], n).tolist() for n in (1, 70, 5, 17, 150, 32)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_llama(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="module")
def program(folder):
    if not IS_FULL_RUN:
        pytest.skip("compiling for all sizes is slow: set PB_TEST_ALL=1")
    return pb.compile(folder)


def run(generator):
    made = {}
    for token in generator:
        made.setdefault(token.sequence, []).append(token.error or token.id)
    return [made[number] for number in sorted(made)]


def test_greedy_sequences_share_a_small_cache(folder):
    program = pb.compile(folder, dim=FEW_SIZES)
    prompts = [PROMPTS[3], PROMPTS[0], PROMPTS[1], PROMPTS[2]]
    generator = program.generator(cache_tokens=48, chunk_tokens=3, sequences=2)
    for prompt in prompts:
        generator.add(prompt, 9)
    made = run(generator)
    assert made.pop(2)[0].code == pb.Code.LIMIT
    assert made == [program.generate([x], 9)[0] for x in prompts if len(x) <= 48]


def test_logits_that_overflow_end_that_sequence_alone(tmp_path):
    folder = write_llama(tmp_path, tie_word_embeddings=False)
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].copy()
    tensors["lm_head.weight"][7] = 0  # so that it is never chosen
    tensors["model.embed_tokens.weight"][7] = np.inf
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    program = pb.compile(folder, dim=FEW_SIZES)
    (expected,) = program.generate([[1, 2]], 5)
    generator = program.generator(cache_tokens=48)
    for prompt in [[7] * 9, [1, 2], [3, 7]]:
        generator.add(prompt, 5)
    first, sound, last = run(generator)
    assert sound == expected
    assert all("not finite" in str(error) for (error,) in (first, last))
    for _ in range(3):  # these get the pages that the failed sequences left
        generator.add([1, 2], 5)
    assert run(generator) == [expected] * 3


@pytest.mark.parametrize(
    "options",
    [{}, {"chunk_tokens": 1}, {"chunk_tokens": 23, "sequences": 3}, {"cache_tokens": 200}],
    ids=str,
)
def test_a_mixed_batch_gives_what_each_gives_alone(program, options):
    settings = [(30, 0), (9, 1.5, 0, 1, 7), (1, 0), (40, 1, 20, 0.9, 2**63 + 1), (12, 0), (25, 2)]
    alone = [program.generate([x], *own)[0] for x, own in zip(PROMPTS, settings, strict=True)]
    assert [len(tokens) for tokens in alone] == [own[0] for own in settings]
    generator = program.generator(**options)
    for prompt, own in zip(PROMPTS, settings, strict=True):
        generator.add(prompt, *own)
    assert run(generator) == alone


def test_sequences_join_and_leave_between_steps(program):
    expected = program.generate(PROMPTS[:3], 10)
    generator = program.generator()
    first, dropped = generator.add(PROMPTS[0], 10), generator.add(PROMPTS[4], 10)
    early = generator.step() + generator.step()
    generator.remove(dropped)
    late = generator.add(PROMPTS[1], 10)
    tokens = early + list(generator)
    assert [[x.id for x in tokens if x.sequence == n] for n in (first, late)] == expected[:2]
    assert [x.ending for x in tokens if x.sequence == late] == [None] * 9 + ["max_tokens"]
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda x: program.generate([x], 10)[0], PROMPTS[:3])) == expected


def test_the_cache_grows_under_running_sequences(program):
    prompts = [prompt * 3 for prompt in PROMPTS]
    assert program.generate(prompts, 90) == [program.generate([x], 90)[0] for x in prompts]


def test_a_full_cache_fails_one_sequence(program):
    generator = program.generator(cache_tokens=75)
    for number in 1, 4, 2:
        generator.add(PROMPTS[number], 20)
    cut, refused, whole = run(generator)
    assert cut[:-1] == program.generate([PROMPTS[1]], 6)[0]
    assert "no room for the 76 tokens of sequence 0: it holds 75" in str(cut[-1])
    assert [error.code for error in refused] == [pb.Code.LIMIT]
    assert whole == program.generate([PROMPTS[2]], 20)[0]


def test_an_end_token_is_the_last(program, tmp_path):
    tokens = program.generate([PROMPTS[2]], 20, 2)[0]
    ends = {"eos_token_id": [tokens[9], tokens[4]]}
    (write_llama(tmp_path) / "generation_config.json").write_text(json.dumps(ends))
    end = min(map(tokens.index, ends["eos_token_id"]))
    assert pb.compile(tmp_path).generate([PROMPTS[2]], 20, 2) == [tokens[: end + 1]]


@pytest.mark.parametrize(("top_k", "top_p"), [(0, 1), (5, 1), (0, 0.6), (8, 0.8), (500, 1e-6)])
def test_draws_follow_the_distribution(program, top_k, top_p):
    temperature, draws, one = 1.7, 4000, np.ones(1, "i4")
    nothing = [np.zeros(0, type) for type in ("i4", "f4", "i4", "f4", "u8")]
    _, (logits,) = program(one, one, 0 * one, 0 * one[None], nothing[0], 0 * one, *nothing[1:])
    order = np.argsort(-logits)[: top_k or None]
    shares = np.exp(logits[order] / temperature)
    shares *= np.cumsum(shares) - shares < top_p * shares.sum()
    expected = np.bincount(order, draws * shares / shares.sum(), len(logits))

    generator = program.generator()
    for seed in range(draws):
        generator.add([1], 1, temperature, top_k, top_p, seed)
    counts = np.bincount([token.id for token in generator], minlength=len(logits))
    assert not counts[expected == 0].any()
    assert (abs(counts - expected) <= 4.5 * np.sqrt(expected) + 1).all()


def test_wrong_requests_are_refused(program):
    for arguments, words in [
        (([[]],), "at least one token"),
        (([[1], [96]],), "is 96, outside the vocabulary of 96"),
        (([[2**32]],), "outside the vocabulary"),
        (([1, 2],), "a list of token ids"),
        (([[1]], -1), "max_tokens"),
        (([[1]], 1, float("nan")), "temperature"),
        (([[1]], 1, 1, -1), "top_k"),
        (([[1]], 1, 1, 0, 1.5), "top_p"),
    ]:
        with pytest.raises(pb.Error, match=words):
            program.generate(*arguments)
    assert program.generate([]) == []
    assert program.generate([[1]], 0) == [[]]
    assert program.generate([np.array([1, 2])], 5, 1e-44) == program.generate([[1, 2]], 5)


@pytest.mark.parametrize("architecture", ["sm_90", "gfx942"])
def test_a_gpu_gives_the_same_tokens(program, folder, place, execute, architecture):
    device, environment = place(architecture)
    calls = f"[p.generate({PROMPTS[:3]}, 3), p.generate({PROMPTS[2:4]}, 2, 1, 9, 0.9)]"
    source = f"import pb; p = pb.compile({str(folder)!r}, target={device!r}); print({calls})"
    printed = execute(sys.executable, "-c", source, env=environment).stdout
    assert printed == f"{eval(calls, {'p': program})}\n"
