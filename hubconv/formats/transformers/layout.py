"""A model as one of transformers' classes holds it."""

from typing import NamedTuple

from hubconv.containers.tensor import Tensor
from hubconv.formats.plan import DriftKind, Usage
from hubconv.model.architecture import Activation, Classifier
from hubconv.model.model import Model
from hubconv.tokenization.tokenizer import Json

ACTIVATIONS: dict[Activation, str] = {
    "gelu": "gelu",
    "gelu_tanh": "gelu_pytorch_tanh",
    "relu": "relu",
    "tanh": "tanh",
    "linear": "linear",
    "relu_squared": "relu2",
}


class Layout(NamedTuple):
    model: Model  # reshaped to fit the class
    tensors: dict[str, Tensor]
    config: Json
    usage: Usage
    drift: dict[DriftKind, str]
    generation: Json | None = None  # generation_config.json, of a model that generates


def token_ids(model: Model) -> Json:
    tokenizer = model.target_tokenizer or model.tokenizer
    roles = (role for role in ("pad", "bos", "eos") if role in tokenizer.special)
    return {f"{role}_token_id": tokenizer.ids[tokenizer.special[role]] for role in roles}


def labels(classifier: Classifier | None) -> Json:
    if not classifier:
        return {}
    names = list(enumerate(classifier.labels))
    return {
        "id2label": {str(index): name for index, name in names},
        "label2id": {name: index for index, name in names},
        **({"problem_type": classifier.problem} if classifier.problem else {}),
    }
