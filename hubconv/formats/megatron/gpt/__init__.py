"""Language models: GPT-2, Llama and their relatives."""
