"""A conversation with a language model, whose answers are printed as they come:

python chat.py FOLDER [ARTIFACT]

FOLDER holds a model whose turns are marked as SmolLM2's and Qwen's are. Without an artifact from
`pb compile`, the model is compiled first. Each line of the standard input is a turn.
"""

import sys

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import pb

folder, *artifact = sys.argv[1:]
tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
generator = (pb.load(artifact[0]) if artifact else pb.compile(folder)).generator()

conversation = "<|im_start|>system\nYou are a helpful AI assistant.<|im_end|>\n"
for line in sys.stdin:
    conversation += f"<|im_start|>user\n{line.strip()}<|im_end|>\n<|im_start|>assistant\n"
    generator.add(tokenizer.encode(conversation).ids, max_tokens=512, temperature=0.3, top_p=0.9)
    stream = DecodeStream(skip_special_tokens=True)
    for token in generator:
        if token.error:
            raise token.error
        text = stream.step(tokenizer, token.id) or ""
        print(text, end="", flush=True)
        conversation += text
    print()
    conversation += "<|im_end|>\n"
