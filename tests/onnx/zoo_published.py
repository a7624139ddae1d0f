"""Published ONNX models, each in a small application that runs on either pb or ONNX Runtime.

An application opens its models, and gives a function that does its whole work once: a decoding
loop, or a stream of audio. zoo.py compares the results, and bench/zoo.py times the function.
Speech comes from the program espeak-ng.
"""

import functools
import io
import json
import subprocess
import wave
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import zoo_files as files
from zoo_sessions import Open, Session, peer

Arrays = Sequence[np.ndarray]
Work = Callable[[], Arrays]

TEXT = (
    "The quick brown fox jumps over the lazy dog. "
    "A compiler turns a model into a program, and the program runs on any machine."
)


# ---- Errors ----

# Quantised Kokoro rounds durations that follow from activations in bytes. ONNX Runtime's own sound
# ranges from 51,600 to 55,200 samples when a weight moves by 1e-5.
MOST_WARP = 0.05


def largest_error(actual: Arrays, expected: Arrays) -> float:
    """The largest difference over the largest expected magnitude. Integers must be equal."""
    errors = []
    for ours, theirs in zip(actual, expected, strict=True):
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return np.inf
        wide = theirs.astype(np.float64)
        difference = np.abs(ours - wide).max()
        is_wrong = theirs.dtype.kind in "biu" and difference > 0
        errors.append(np.inf if is_wrong else difference / np.abs(wide).max())
    return float(np.max(errors))


def error_in_norm(actual: Arrays, expected: Arrays) -> float:
    (ours,), (theirs,) = actual, expected
    if ours.shape != theirs.shape:
        return np.inf
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def spectrogram(sound: np.ndarray) -> np.ndarray:
    """The magnitudes in 32 bands, every 512 samples."""
    frames = np.lib.stride_tricks.sliding_window_view(sound.ravel(), 1024)[::512]
    power = np.abs(np.fft.rfft(frames * np.hanning(1024))[:, :512]) ** 2
    return np.sqrt(power.reshape(len(power), 32, -1).sum(-1))


def spectral_error(actual: Arrays, expected: Arrays) -> float:
    """For sounds whose phases follow from noise or from rounding. Their lengths must be equal."""
    (ours,), (theirs,) = actual, expected
    if ours.shape != theirs.shape:
        return np.inf
    return error_in_norm([spectrogram(ours)], [spectrogram(theirs)])


def warped_error(actual: Arrays, expected: Arrays) -> float:
    """For speech whose phonemes may last a frame more or less. Spectra are paired by dynamic time
    warping, and the whole lengths may differ by MOST_WARP."""
    (ours,), (theirs,) = actual, expected
    if ours.shape[:-1] != theirs.shape[:-1] or abs(ours.size / theirs.size - 1) > MOST_WARP:
        return np.inf
    wanted = spectrogram(theirs)
    distances = ((spectrogram(ours)[:, None] - wanted) ** 2).sum(-1)
    least = np.full(np.add(distances.shape, 1), np.inf)
    least[0, 0] = 0
    for (i, j), distance in np.ndenumerate(distances):
        least[i + 1, j + 1] = distance + min(least[i, j], least[i, j + 1], least[i + 1, j])
    return float(np.sqrt(least[-1, -1]) / np.linalg.norm(wanted))


# ---- Inputs ----


def espeak(*arguments: str) -> bytes:
    command = ["espeak-ng", "-v", "en-us", *arguments]
    return subprocess.run(command, capture_output=True, check=True).stdout


@functools.cache
def speech() -> np.ndarray:
    """At 16 kHz."""
    from scipy.signal import resample_poly

    with wave.open(io.BytesIO(espeak("-s", "150", "--stdout", TEXT))) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
        return np.asarray(resample_poly(samples, 16000, file.getframerate()), np.float32)


def phonemes(text: str) -> str:
    return " ".join(espeak("-q", "--ipa", text).decode().split())


def token_ids(tokenizer: Path, text: str) -> np.ndarray:
    from tokenizers import Tokenizer

    loaded = Tokenizer.from_file(str(tokenizer))
    loaded.no_padding()
    return np.array([loaded.encode(text).ids], np.int64)


def pixels(image: Any, mean: Sequence[float], deviation: Sequence[float]) -> np.ndarray:
    scaled = (np.asarray(image.convert("RGB")) / 255 - mean) / deviation
    return np.ascontiguousarray(scaled.transpose(2, 0, 1)[None], np.float32)


def printed(lines: Sequence[str], width: int, height: int) -> np.ndarray:
    from PIL import Image, ImageDraw

    image = Image.new("RGB", (width, height), "white")
    ImageDraw.Draw(image).multiline_text(
        (8, 4), "\n".join(lines), "black", spacing=24, font_size=32
    )
    return pixels(image, [0.5] * 3, [0.5] * 3)


# ---- Decoding ----


def decode(
    decoder: Session,
    prompt: np.ndarray,
    count: int,
    heads: int,
    given: Mapping[str, np.ndarray],
    end: int | None = None,
    dictated: np.ndarray | None = None,
) -> Arrays:
    """Greedy decoding, unless the tokens are `dictated`. Gives them, and each step's scores.

    The caches go from each step's outputs to the next one's inputs, unless the decoder keeps them.
    """
    decoder.reset()
    empty = np.zeros((1, heads, 0, 64), np.float32)
    caches = {name: name.replace("past_key_values", "present") for name in decoder.inputs}
    caches = {past: present for past, present in caches.items() if past != present}
    inputs = {**given, **dict.fromkeys(caches, empty), "input_ids": prompt}
    tokens: list[int] = []
    scores = []
    while len(tokens) < count and end not in tokens[-1:]:
        length = prompt.size + len(tokens)
        inputs["attention_mask"] = np.ones((1, length), np.int64)
        inputs["position_ids"] = np.arange(length - inputs["input_ids"].size, length)[None]
        inputs["use_cache_branch"] = np.array([len(tokens) > 0])
        outputs = decoder(inputs)
        scores.append(outputs["logits"][0, -1])
        tokens.append(int(scores[-1].argmax() if dictated is None else dictated[len(tokens)]))
        inputs["input_ids"] = np.array([tokens[-1:]])
        # After its first step, a merged decoder leaves the encoder's keys empty.
        inputs |= {past: outputs[new] for past, new in caches.items() if outputs[new].size}
    return np.array(tokens), np.stack(scores)


# ---- Applications ----

MINILM, WHISPER = "Xenova/all-MiniLM-L6-v2", "Xenova/whisper-tiny"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"


def once(session: Session, inputs: Mapping[str, np.ndarray]) -> Work:
    return lambda: list(session(inputs).values())


def minilm(change: Callable[[Path], Path], text: str, open_model: Open) -> Work:
    ids = token_ids(files.downloaded(MINILM, "tokenizer.json"), text)
    session = open_model(change(files.downloaded(MINILM, "onnx/model.onnx")))
    return once(
        session, {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    )


@functools.cache
def mel_features() -> np.ndarray:
    def extract(folder: Path) -> None:
        from transformers import WhisperFeatureExtractor

        features = WhisperFeatureExtractor()(speech(), sampling_rate=16000).input_features
        np.save(folder / "features.npy", np.asarray(features, np.float32))

    return np.asarray(np.load(files.made("speech", extract) / "features.npy"))


def whisper_encoder(suffix: str, open_model: Open) -> Work:
    encoder = open_model(files.downloaded(WHISPER, f"onnx/encoder_model{suffix}.onnx"))
    inputs = {"input_features": mel_features()}
    return lambda: [encoder(inputs)["last_hidden_state"]]


def transcriber(suffix: str, open_model: Open) -> Callable[[np.ndarray], Arrays]:
    decoder = open_model(files.downloaded(WHISPER, f"onnx/decoder_model_merged{suffix}.onnx"))
    english_without_times, end = np.array([[50258, 50259, 50359, 50363]]), 50257
    return lambda encoded: decode(
        decoder, english_without_times, 64, 6, {"encoder_hidden_states": encoded}, end
    )


def whisper_decoder(suffix: str, open_model: Open) -> Work:
    """It transcribes what ONNX Runtime's encoder made of the speech."""

    def encode(folder: Path) -> None:
        np.save(folder / "encoded.npy", whisper_encoder(suffix, peer)()[0])

    encoded = np.load(files.made(f"encoded{suffix}", encode) / "encoded.npy")
    return functools.partial(transcriber(suffix, open_model), encoded)


def whisper(suffix: str, open_model: Open) -> Work:
    """From the speech to its tokens."""
    encode, transcribe = whisper_encoder(suffix, open_model), transcriber(suffix, open_model)
    return lambda: transcribe(encode()[0])[:1]


def t5_decoder(open_model: Open) -> Work:
    folder = files.from_optimum("google-t5/t5-small", "text2text-generation-with-past")
    ids = token_ids(folder / "tokenizer.json", f"translate English to German: {TEXT}")
    mask = np.ones_like(ids)
    encoder = peer(folder / "encoder_model.onnx")
    encoded = encoder({"input_ids": ids, "attention_mask": mask})["last_hidden_state"]
    decoder = open_model(folder / "decoder_model_merged.onnx")
    given = {"encoder_hidden_states": encoded, "encoder_attention_mask": mask}
    return lambda: decode(decoder, np.array([[0]]), 32, 8, given, end=1)


def smollm2(is_quantized: bool, open_model: Open) -> Work:
    """Both engines round the quantised model's activations to bytes, where a float's last bit can
    change a code. Scores then differ by hundredths, which decides close choices, so that model's
    answer is dictated."""
    if is_quantized:
        folder = files.from_genai_builder(files.SMOLLM2)
    else:
        folder = files.from_optimum(files.SMOLLM2, "text-generation-with-past")
    chat = f"<|im_start|>user\nSay this in other words: {TEXT}<|im_end|>\n<|im_start|>assistant\n"
    prompt = token_ids(folder / "tokenizer.json", chat)
    dictated = token_ids(folder / "tokenizer.json", TEXT)[0] if is_quantized else None
    decoder = open_model(folder / "model.onnx")
    return lambda: decode(decoder, prompt, 16, 3, {}, dictated=dictated)


def piper(noise: float, open_model: Open) -> Work:
    """Noise in the durations would change the length, so there is none."""
    voice = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    settings = json.loads(files.downloaded(voice[0], f"{voice[1]}.json").read_text())
    known = settings["phoneme_id_map"]
    letters = "_".join(letter for letter in f"^{phonemes(TEXT)}$" if letter in known)
    ids = np.array([[known[letter][0] for letter in letters]])
    scales = np.array([noise, 1, 0], np.float32)
    inputs = {"input": ids, "input_lengths": np.array([ids.size]), "scales": scales}
    return once(open_model(files.downloaded(*voice)), inputs)


def kokoro(suffix: str, edit: Callable[[Path], Path], open_model: Open) -> Work:
    """Its voice is a seeded draw."""
    known = json.loads(files.downloaded(KOKORO, "tokenizer.json").read_text())["model"]["vocab"]
    letters = f"${phonemes('The quick brown fox.')}$"
    inputs = {
        "input_ids": np.array([[known[letter] for letter in letters if letter in known]]),
        "style": np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }
    return once(open_model(edit(files.downloaded(KOKORO, f"onnx/model{suffix}.onnx"))), inputs)


def silero(open_model: Open) -> Work:
    """Ten minutes of speech and silence, in chunks of 32 ms."""
    rate, chunk, overlap = 16000, 512, 64
    sound = np.resize(np.concatenate([speech(), np.zeros(3 * rate, np.float32)]), 600 * rate)
    chunks = np.lib.stride_tricks.sliding_window_view(sound, overlap + chunk)[::chunk, None]
    session = open_model(files.installed("silero") / "silero_vad/data/silero_vad.onnx")

    def stream() -> Arrays:
        inputs = {"state": np.zeros((2, 1, 128), np.float32), "sr": np.array(rate)}
        probabilities = []
        for inputs["input"] in chunks:
            probability, inputs["state"] = session(inputs).values()
            probabilities.append(probability)
        return [np.concatenate(probabilities)]

    return stream


def rapidocr(file: str, lines: int, width: int, height: int, open_model: Open) -> Work:
    session = open_model(files.installed("rapidocr") / "rapidocr/models" / file)
    words = TEXT.split()
    text = [" ".join(words[4 * line :][:4]) for line in range(lines)]
    return once(session, {"x": printed(text, width, height)})


def detr(open_model: Open) -> Work:
    from PIL import Image
    from sklearn.datasets import load_sample_image

    photograph = Image.fromarray(load_sample_image("china.jpg"))
    image = pixels(photograph, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    folder = files.from_optimum("facebook/detr-resnet-50", "object-detection")
    return once(open_model(folder / "model.onnx"), {"pixel_values": image})


def trees(name: str, batch: int, open_model: Open) -> Work:
    """The digits that it was not trained on, so many at a time."""
    from sklearn.datasets import load_digits

    batches = load_digits().data[1:1793:2].astype(np.float32).reshape(-1, batch, 64)
    session = open_model(files.trees(name))

    def classify() -> Arrays:
        labels, tables = zip(*[session({"X": rows}).values() for rows in batches], strict=True)
        if isinstance(tables[0], list):  # ONNX Runtime's ZipMap
            tables = tuple([list(row.values()) for row in table] for table in tables)
        return np.concatenate(labels), np.concatenate(tables, dtype=np.float32)

    return classify


class Application(NamedTuple):
    start: Callable[[Open], Work]
    limit: float = 1e-4
    error: Callable[[Arrays, Arrays], float] = largest_error
    options: Mapping[str, Any] = {}  # pb's


def with_state(application: Application, **sizes: int) -> Application:
    options = {"state": {"past_key_values.*": "present.*"}, "dim": {"batch_size": 1, **sizes}}
    return application._replace(options=options)


# Activations that are rounded to bytes in each run may round the other way in another engine.
BYTES_LIMIT = 0.1
# Attention spreads each such change. ONNX Runtime's own encoding moves by 0.10 of its norm when its
# input moves by a millionth, and is 0.37 from the float32 model's.
ENCODED_BYTES_LIMIT = 0.15
# Kokoro reads the phases of bins that hold only rounding noise. ONNX Runtime's own sound moves by
# 0.4 when the voice moves in its last place, so only the model without them is judged closely.
PHASES_LIMIT = 0.8
# In bytes it moves by 0.38, or 0.18 without the phases. The phonemes in reverse give 0.56 and 0.58.
WARPED_LIMIT, WARPED_BANDS_LIMIT = 0.55, 0.4

partial = functools.partial
APPLICATIONS = {
    "minilm": Application(partial(minilm, Path, TEXT * 4)),
    "minilm-fused": Application(partial(minilm, files.fused_bert, TEXT * 4)),
    "minilm-q4": Application(partial(minilm, files.in_four_bits, "What does a compiler do?")),
    "whisper-encoder": Application(partial(whisper_encoder, "")),
    "whisper-encoder-q8": Application(
        partial(whisper_encoder, "_quantized"), ENCODED_BYTES_LIMIT, error_in_norm
    ),
    "whisper-decoder": Application(partial(whisper_decoder, "")),
    "whisper-decoder-q8": Application(partial(whisper_decoder, "_quantized"), BYTES_LIMIT),
    "whisper": Application(partial(whisper, "")),
    "whisper-q8": Application(partial(whisper, "_quantized")),
    "t5-decoder": Application(t5_decoder),
    "smollm2": Application(partial(smollm2, False)),
    "smollm2-genai": Application(partial(smollm2, True), BYTES_LIMIT),
    "piper": Application(partial(piper, 0), 1e-3),
    "piper-noise": Application(partial(piper, 0.667), 0.5, spectral_error),
    "kokoro": Application(partial(kokoro, "", Path), PHASES_LIMIT, spectral_error),
    "kokoro-no-phases": Application(
        partial(kokoro, "", files.without_phases), 0.02, spectral_error
    ),
    "kokoro-q8": Application(partial(kokoro, "_quantized", Path), WARPED_LIMIT, warped_error),
    "kokoro-q8-no-phases": Application(
        partial(kokoro, "_quantized", files.without_phases), WARPED_BANDS_LIMIT, warped_error
    ),
    "silero": Application(silero),
    "rapidocr-detect": Application(partial(rapidocr, "PP-OCRv6_det_small.onnx", 6, 640, 384)),
    "rapidocr-turn": Application(
        partial(rapidocr, "ch_ppocr_mobile_v2.0_cls_mobile.onnx", 1, 192, 48)
    ),
    "rapidocr-read": Application(partial(rapidocr, "PP-OCRv6_rec_small.onnx", 1, 320, 48)),
    "detr": Application(detr),
    "forest": Application(partial(trees, "forest", 896)),
    "forest-rows": Application(partial(trees, "forest", 1)),
    "lightgbm": Application(partial(trees, "lightgbm", 896)),
    "lightgbm-rows": Application(partial(trees, "lightgbm", 1)),
}
APPLICATIONS |= {
    "whisper-decoder-state": with_state(APPLICATIONS["whisper-decoder"]),
    "t5-decoder-state": with_state(APPLICATIONS["t5-decoder"]),
    "smollm2-state": with_state(APPLICATIONS["smollm2"]),
    "smollm2-genai-state": with_state(APPLICATIONS["smollm2-genai"], kv_cache_dim=64),
}
