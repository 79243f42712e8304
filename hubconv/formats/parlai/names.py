"""ParlAI's names for tensors and for special tokens."""

from itertools import starmap

from hubconv.model.mapping import Table, embedding, linear, norm, within

SPECIAL = ("__null__", "__start__", "__end__", "__unk__")  # ids 0 to 3


def table() -> Table:
    # One matrix is the embedding of both stacks and the output layer. Loading asks for it under three names.
    rows = [row for at in ("", "encoder.", "decoder.") for row in embedding("encoder.tokens", f"{at}embeddings")]
    layers = {
        "encoder.": _attention("attention", "attention", "norm1") + _mlp("norm2"),
        "decoder.": [
            *_attention("attention", "self_attention", "norm1"),
            *_attention("cross_attention", "encoder_attention", "norm2"),
            *_mlp("norm3"),
        ],
    }
    for side, layer in layers.items():
        rows += within(
            side,
            side,
            embedding("positions", "position_embeddings"),
            norm("embedding_norm", "norm_embeddings"),
            within("layers.*.", "layers.*.", layer),
            norm("final_norm", "norm_embeddings"),  # the variant decides where this one norm is applied
        )
    return rows


def _attention(slot: str, name: str, norm_name: str) -> Table:
    parts = {"query": "q_lin", "key": "k_lin", "value": "v_lin", "output": "out_lin"}
    return within(f"{slot}.", f"{name}.", *starmap(linear, parts.items())) + norm(f"{slot}.norm", norm_name)


def _mlp(norm_name: str) -> Table:
    return linear("mlp.up", "ffn.lin1") + linear("mlp.down", "ffn.lin2") + norm("mlp.norm", norm_name)
