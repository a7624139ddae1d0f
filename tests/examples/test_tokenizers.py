"""The examples' tokenizers give the ids that Hugging Face's do."""

import random
import unicodedata

import pytest
import tokenizers

MINILM = "Xenova/all-MiniLM-L6-v2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORDPIECE_CAPACITY = 64  # as in print_tokens.c

TEXTS = [
    "",
    " \t\r\n ",
    "Hello, World! It's 3.14 o'clock... (isn't it?)",
    "unaffable antidisestablishmentarianism",
    "Crème BRÛLÉE, naïve façade, Ångström, İstanbul, straße, cafe\u0301",
    "«Quoi ?» — “yes”… ¿qué? 5€ + $3 = £8 ~ a_b^c|d",
    "ΟΔΥΣΣΕΥΣ, Привет, שלום, مرحبا, नमस्ते",
    "東京タワーへ行きます。한국어",
    "zero\u200bwidth soft\u00adhyphen no\u00a0break \ufeffmark bell\x07 \ufffd",
    "we'll   see\n\n  they've 12  345 x² 'S ''s \t tab  ",
    "a 🙂 b🙂c",
    "a" * 100,
    "a" * 101,
    "far too long " * 40,
    "word " * 60 + "antidisestablishmentarianism",
]


def random_texts():
    # The two sides' tables are of different versions of Unicode, so take what has long been fixed.
    def is_settled(character):
        category = unicodedata.ucd_3_2_0.category(character)
        return category == unicodedata.category(character) and category not in ("Cn", "Cs")

    characters = [chr(code) for code in range(1, 0x10000) if is_settled(chr(code))]
    generator = random.Random(0)
    mixtures = ["".join(generator.choices(" \n\t'stéA1.", k=12)) for _ in range(2000)]
    return mixtures + [f"A{character}b {character}" for character in characters]


@pytest.fixture
def assert_same_ids(build, execute):
    def assert_same_ids(ours, theirs, texts):
        joined = "".join(f"{text}\0" for text in texts)
        printed = execute(build / "tests/print_tokens", ours, input=joined).stdout
        for text, line in zip(texts, printed.splitlines(), strict=True):
            assert [int(word) for word in line.split()] == theirs.encode(text).ids, ascii(text)

    return assert_same_ids


@pytest.fixture
def bert_tokenizer(download):
    tokenizer = tokenizers.Tokenizer.from_file(str(download(MINILM, "tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.enable_truncation(WORDPIECE_CAPACITY)
    return tokenizer


def test_wordpiece(assert_same_ids, download, bert_tokenizer):
    assert_same_ids(download(MINILM, "vocab.txt"), bert_tokenizer, TEXTS + random_texts())


def test_a_vocabulary_saved_on_windows(assert_same_ids, download, bert_tokenizer, tmp_path):
    contents = download(MINILM, "vocab.txt").read_bytes()
    (tmp_path / "vocab.txt").write_bytes(contents.replace(b"\n", b"\r\n").rstrip())
    assert_same_ids(tmp_path / "vocab.txt", bert_tokenizer, TEXTS)


def test_byte_pair_encoding(assert_same_ids, download):
    path = download(SMOLLM, "tokenizer.json")
    assert_same_ids(path, tokenizers.Tokenizer.from_file(str(path)), TEXTS + random_texts())
