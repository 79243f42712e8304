"""A TF1 Hub module of BERT, whose graph runs, and a plain checkpoint of ALBERT."""

import json
import math

import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf import saved_model_pb2

from benchmarks.inputs import vocabularies
from benchmarks.inputs.weights import draw, largest, repeated, within

tf.logging.set_verbosity(tf.logging.ERROR)  # all of TF1 is deprecated


def module(source, shape):
    layer = _layer(shape, "attention", "attention/output/LayerNorm", "", "output/dense", "output/LayerNorm")
    table = _ends(shape, shape.width) | repeated("bert/encoder/layer_{}/", shape.layers, layer)
    _save(source / "variables/variables", table)
    (source / "assets").mkdir()
    (source / "assets/vocab.txt").write_text(vocabularies.word_pieces(shape.words))
    (source / "tfhub_module.pb").write_bytes(b"\x08\x03")  # the format's version
    with tf.Graph().as_default():
        variables = {
            name: tf.get_variable(name, size, initializer=tf.zeros_initializer) for name, size in table.items()
        }
        inputs = {name: tf.placeholder(tf.int32, [None, None]) for name in ("input_ids", "input_mask", "segment_ids")}
        signature = tf.saved_model.predict_signature_def(inputs, _bert(shape, variables, *inputs.values()))
        graph = tf.train.export_meta_graph()
    graph.signature_def["tokens"].CopyFrom(signature)
    model = saved_model_pb2.SavedModel(saved_model_schema_version=1, meta_graphs=[graph])
    (source / "saved_model.pb").write_bytes(model.SerializeToString())
    return largest(table)


def albert(source, shape):
    """Each layer is a group of its own, since with shared weights no usual width reaches the size."""
    shape, narrow = shape.deeper(1.2), min(128, shape.width // 2)
    layer = _layer(shape, "attention_1", "LayerNorm", "ffn_1/", "intermediate/output/dense", "LayerNorm_1")
    table = _ends(shape, narrow) | _dense("bert/encoder/embedding_hidden_mapping_in", narrow, shape.width)
    table |= repeated("bert/encoder/transformer/group_{}/inner_group_0/", shape.layers, layer)
    _save(source / "model.ckpt-best", table)
    config = shape.bert_config | {"embedding_size": narrow, "num_hidden_groups": shape.layers, "inner_group_num": 1}
    (source / "albert_config.json").write_text(json.dumps(config))
    (source / "30k-clean.model").write_bytes(vocabularies.sentence_pieces(shape.words, "albert"))
    return largest(table)


def _dense(name, inputs, outputs):
    return {f"{name}/kernel": (inputs, outputs), f"{name}/bias": (outputs,)}


def _norm(name, width):
    return {f"{name}/gamma": (width,), f"{name}/beta": (width,)}


def _layer(shape, attention, first_norm, mlp, down, second_norm):
    width, table = shape.width, {}
    for part in ("self/query", "self/key", "self/value", "output/dense"):
        table |= _dense(f"{attention}/{part}", width, width)
    table |= within(mlp, _dense("intermediate/dense", width, shape.mlp) | _dense(down, shape.mlp, width))
    return table | _norm(first_norm, width) | _norm(second_norm, width)


def _ends(shape, narrow):
    """All but the layers."""
    tables = {"word": shape.words, "position": shape.positions, "token_type": 2}
    embeddings = {f"{name}_embeddings": (rows, narrow) for name, rows in tables.items()} | _norm("LayerNorm", narrow)
    head = _dense("transform/dense", shape.width, narrow) | _norm("transform/LayerNorm", narrow)
    table = within("bert/embeddings/", embeddings) | _dense("bert/pooler/dense", shape.width, shape.width)
    return table | within("cls/predictions/", head | {"output_bias": (shape.words,)})


def _save(prefix, table):
    tensors = [tf.constant(draw(name, shape).numpy()) for name, shape in table.items()]
    tf.raw_ops.SaveV2(prefix=str(prefix), tensor_names=list(table), shape_and_slices=[""] * len(table), tensors=tensors)


def _bert(shape, variables, ids, mask, types):
    def dense(name, x):
        return tf.matmul(x, variables[f"bert/{name}/kernel"]) + variables[f"bert/{name}/bias"]

    def norm(name, x):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        gain, shift = (variables[f"bert/{name}/LayerNorm/{part}"] for part in ("gamma", "beta"))
        return (x - mean) * tf.rsqrt(variance + 1e-12) * gain + shift

    def heads(x):
        return tf.transpose(tf.reshape(x, [batch, length, shape.heads, size]), [0, 2, 1, 3])

    (batch, length), size = tf.unstack(tf.shape(ids)), shape.width // shape.heads
    rows = {"word": ids, "position": tf.range(length), "token_type": types}
    x = norm("embeddings", sum(tf.gather(variables[f"bert/embeddings/{k}_embeddings"], at) for k, at in rows.items()))
    padding = (1 - tf.cast(mask[:, None, None], tf.float32)) * -10000
    for layer in (f"encoder/layer_{index}" for index in range(shape.layers)):
        query, key, value = (heads(dense(f"{layer}/attention/self/{part}", x)) for part in ("query", "key", "value"))
        mixed = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) * size**-0.5 + padding) @ value
        mixed = tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [batch, length, shape.width])
        x = norm(f"{layer}/attention/output", x + dense(f"{layer}/attention/output/dense", mixed))
        up = dense(f"{layer}/intermediate/dense", x)
        up *= 0.5 * (1 + tf.tanh(math.sqrt(2 / math.pi) * (up + 0.044715 * tf.pow(up, 3))))
        x = norm(f"{layer}/output", x + dense(f"{layer}/output/dense", up))
    return {"sequence_output": x, "pooled_output": tf.tanh(dense("pooler/dense", x[:, 0]))}
