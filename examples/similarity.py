"""Cosine similarity of sentence embeddings (Reimers and Gurevych 2020). It needs transformers."""

import torch
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
tokenizer, model = AutoTokenizer.from_pretrained(NAME), AutoModel.from_pretrained(NAME)


@torch.inference_mode()
def embed(lines):
    for start in range(0, len(lines), 32):
        batch = tokenizer(
            lines[start : start + 32], padding=True, truncation=True, return_tensors="pt"
        )
        # The sum over tokens has the direction of their mean.
        yield (model(**batch).last_hidden_state * batch.attention_mask[..., None]).sum(1)


def similarity(sources, hypotheses, references, to_source=False):
    pair = hypotheses, sources if to_source else references
    return torch.cosine_similarity(*(torch.cat([*embed(lines)]) for lines in pair))
