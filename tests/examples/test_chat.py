"""The language model's greedy answers are those of transformers."""

import pytest

REASON = "the reference needs transformers, which scripts/test --all installs"
torch = pytest.importorskip("torch", reason=REASON)
transformers = pytest.importorskip("transformers", reason=REASON)

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = ["What is the capital of France?", "Say in one sentence what a café sells for 3 €."]


def test_greedy_answers(build, execute, example, download, tmp_path):
    config, weights = download(SMOLLM, "config.json"), download(SMOLLM, "model.safetensors")
    artifact = tmp_path / "chat.pbart"
    execute(build / "examples/chat_compile", config, weights, artifact)

    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM)
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)
    for question in QUESTIONS:
        prompt = tokenizer.apply_chat_template(
            [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt"
        )
        (tokens,) = model.generate(**prompt, do_sample=False, max_length=512)
        expected = tokenizer.decode(tokens[prompt.input_ids.shape[1] :], skip_special_tokens=True)
        answer = example("chat_run", artifact, download(SMOLLM, "tokenizer.json"), question)
        assert answer == expected + "\n"
