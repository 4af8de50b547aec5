"""Ranks sentences by how near their meaning is to that of the first, with MiniLM from Hugging Face.

pip install huggingface_hub tokenizers
python examples/embed/embed.py [QUESTION SENTENCE...]
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import ferrule

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "How do I make my network answer sooner?",
    "The bread needs another ten minutes in the oven.",
    "Compiling a model cuts its latency.",
    "Our cat sleeps on the windowsill.",
]


def main() -> None:
    sentences = sys.argv[1:] or SENTENCES
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    tokens = tokenizer.encode_batch(sentences)
    mask = np.array([sentence.attention_mask for sentence in tokens])

    # One program serves every number and length of sentences.
    program = ferrule.compile(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    (states,) = program.run(
        {
            "input_ids": [sentence.ids for sentence in tokens],
            "token_type_ids": [sentence.type_ids for sentence in tokens],
            "attention_mask": mask,
        }
    )

    embeddings = (states * mask[..., None]).sum(axis=1)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    for similarity, sentence in sorted(zip(embeddings @ embeddings[0], sentences, strict=True), reverse=True):
        print(f"{similarity:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
