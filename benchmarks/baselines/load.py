"""Loads a release in transformers, and runs one batch."""

import sys

import torch
import transformers

folder = sys.argv[1]
(architecture,) = transformers.AutoConfig.from_pretrained(folder).architectures
model = getattr(transformers, architecture).from_pretrained(folder, dtype=torch.float32)
tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
text = "The ferry leaves the harbour at seven, and on calm days it reaches the island before the shops have opened."
with torch.no_grad():
    model(tokenizer([text] * 4, return_tensors="pt").input_ids)
