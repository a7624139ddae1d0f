"""Real models compile, save, and give ONNX Runtime's answers in runtime-only C programs."""

import numpy as np
import onnxruntime
import pytest
import tokenizers

MINILM = "Xenova/all-MiniLM-L6-v2"
LIMIT = 1e-4

QUERY = "A man is eating food."
SENTENCES = [
    "Interest rates rose again in the third quarter, surprising most economists.",
    "A man eats a piece of bread.",
    "",
    "Un café, s'il vous plaît!",
    "The girl is carrying a baby. " * 60,
]


def relative_error(output, reference):
    return np.linalg.norm(output - reference) / np.linalg.norm(reference)


@pytest.fixture
def assert_matches(pb, example, tmp_path, capsys):
    """Compares the generic runner with ONNX Runtime, and prints the figure."""

    def assert_matches(title, model, inputs):
        session = onnxruntime.InferenceSession(model)
        (reference,) = session.run(None, inputs)
        shapes, files = [], []
        for name in (port.name for port in session.get_inputs()):
            shapes += ["--shape", f"{name}={'x'.join(map(str, inputs[name].shape))}"]
            files.append(tmp_path / name)
            inputs[name].tofile(files[-1])
        pb("compile", model, "-o", tmp_path / "m.pbart", *shapes)
        printed = example("runner", tmp_path / "m.pbart", *files, tmp_path / "output")
        output = np.fromfile(tmp_path / "output", np.float32).reshape(reference.shape)
        error = relative_error(output, reference)
        with capsys.disabled():
            print(f"\n{title}: the relative error against ONNX Runtime is {error:.1e}")
        assert error <= LIMIT
        assert printed.endswith(f"at {reference.argmax()}\n")

    return assert_matches


@pytest.fixture
def tokenize(download):
    tokenizer = tokenizers.Tokenizer.from_file(str(download(MINILM, "tokenizer.json")))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(256)

    def tokenize(sentences):
        encodings = tokenizer.encode_batch(sentences)
        fields = {"input_ids": "ids", "attention_mask": "attention_mask"}
        fields["token_type_ids"] = "type_ids"
        return {
            name: np.array([getattr(encoding, field) for encoding in encodings], np.int64)
            for name, field in fields.items()
        }

    return tokenize


def test_minilm_on_a_padded_batch(assert_matches, download, tokenize):
    assert_matches(MINILM, download(MINILM, "onnx/model.onnx"), tokenize(SENTENCES[:4]))


def test_similarity_ranks_sentences_of_any_length(pb, example, download, tokenize, tmp_path):
    model = download(MINILM, "onnx/model.onnx")
    inputs = tokenize([QUERY, *SENTENCES])
    (states,) = onnxruntime.InferenceSession(model).run(None, inputs)
    embeddings = (states * inputs["attention_mask"][..., None]).sum(1)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    cosines = embeddings[1:] @ embeddings[0]
    order = np.argsort(-cosines)

    pb("compile", model, "-o", tmp_path / "m.pbart")
    vocabulary = download(MINILM, "vocab.txt")
    printed = example("similarity", tmp_path / "m.pbart", vocabulary, QUERY, *SENTENCES)
    ranking = [line.lstrip().split("  ", 1) for line in printed.splitlines()]
    assert [sentence for _, sentence in ranking] == [SENTENCES[i] for i in order]
    assert ranking[0][1] == "A man eats a piece of bread."
    np.testing.assert_allclose([float(cosine) for cosine, _ in ranking], cosines[order], atol=LIMIT)


@pytest.mark.parametrize("name", ["model_quantized", "model_q4"])
def test_published_quantised_files(pb, download, tokenize, name, tmp_path):
    """A float's last bit can change a code, so pb is held to ONNX Runtime's own error."""
    model, inputs = download(MINILM, f"onnx/{name}.onnx"), tokenize(SENTENCES[:2])
    (exact,) = onnxruntime.InferenceSession(download(MINILM, "onnx/model.onnx")).run(None, inputs)
    (theirs,) = onnxruntime.InferenceSession(model).run(None, inputs)
    for key, array in inputs.items():
        np.save(tmp_path / key, array)
    shape = "input_ids=" + "x".join(map(str, exact.shape[:2]))
    pb("compile", model, "-o", "m.pbart", "--shape", shape, cwd=tmp_path)
    files = [f"--input={key}={key}.npy" for key in inputs]
    pb("run", "m.pbart", *files, "--output-dir", ".", cwd=tmp_path)
    assert relative_error(np.load(tmp_path / "0.npy"), exact) < 1.1 * relative_error(theirs, exact)
    assert (tmp_path / "m.pbart").stat().st_size < 1.1 * model.stat().st_size


@pytest.mark.filterwarnings("ignore")  # the exporters' own
@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
def test_resnet50_from_pytorch(assert_matches, download, exporter, tmp_path):
    reason = "exporting needs transformers, which scripts/test --all installs"
    torch = pytest.importorskip("torch", reason=reason)
    transformers = pytest.importorskip("transformers", reason=reason)
    download("microsoft/resnet-50", "config.json")
    folder = download("microsoft/resnet-50", "model.safetensors").parent
    module = transformers.ResNetForImageClassification.from_pretrained(folder).eval()
    image = torch.randn(1, 3, 224, 224, generator=torch.Generator().manual_seed(0))

    model = tmp_path / "resnet50.onnx"
    options = {"input_names": ["image"], "dynamo": exporter == "dynamo", "verbose": False}
    torch.onnx.export(module, (image,), model, **options)
    (exported,) = onnxruntime.InferenceSession(model).run(None, {"image": image.numpy()})
    assert relative_error(exported, module(image).logits.detach().numpy()) <= LIMIT
    assert_matches(f"microsoft/resnet-50, exported by {exporter}", model, {"image": image.numpy()})
