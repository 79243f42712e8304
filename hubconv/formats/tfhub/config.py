"""The settings that the variables do not show. They come from the graph, and where there is none, from a config."""

from hubconv.errors import HubconvError, parsing
from hubconv.formats.settings import Settings
from hubconv.formats.tfhub.files import Files
from hubconv.formats.tfhub.graph import Graph
from hubconv.model.architecture import Activation
from hubconv.source import Source

_ACTIVATIONS: dict[str, Activation] = {
    "gelu_erf": "gelu",
    **dict.fromkeys(("gelu", "gelu_tanh", "gelu_new", "gelu_pytorch_tanh"), "gelu_tanh"),
    **{name: name for name in ("relu", "tanh", "linear")},
}
# Keys of Google's configs and of well-known forks, with the values at which they change nothing.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "net_structure_type": (0,),
    "gap_size": (0,),
    "num_memory_blocks": (0,),
    "down_scale_factor": (1,),
    "ln_type": ("postln",),
    "norm_first": (False,),
    "use_relative_position": (False,),
    "position_embedding_type": ("absolute",),
}


class Config(Settings):
    def __init__(self, source: Source, files: Files) -> None:
        blob = files.config(source)
        super().__init__(source.options.get("set", {}), blob.json() if blob else {}, files=[blob.name] if blob else [])
        self.notes: list[str] = []
        # A module's graph is the model. Only what the user states can be at odds with it.
        self._binds = not files.is_saved_model or "config" in source.options
        self._name = f"The graph of {files.tree.name}"
        with parsing(self._name, "one that hubconv can follow"):
            graph = Graph(files.graphs) if files.graphs else None
            self.graph = graph if graph and graph.attentions else None
            self.recorded_lowercase = graph.lowercase if graph else None
        for key, values in _NEUTRAL.items():
            self.allow(key, *values)

    def shown[T](self, key: str, found: T) -> T:
        """A value that the variables or the graph show, held against the config."""
        if (stated := self.get(key)) is not None and stated != found:
            self._contradiction(key, found)
        return found

    def size(self, key: str, found: int | None) -> int:
        return self.shown(key, found) if found else self.count(key)

    def activation(self) -> Activation:
        """In Google's code, `gelu` meant the erf form until February 2019, and has meant the tanh form since."""
        stated = self.text("hidden_act", "gelu").lower()
        if self.graph:
            found = self.graph.activation
            fits = found.startswith("gelu") if stated == "gelu" else _ACTIVATIONS.get(stated) == _ACTIVATIONS[found]
            if self.get("hidden_act") is not None and not fits:
                self._contradiction("hidden_act", found)
            return _ACTIVATIONS[found]
        if stated not in _ACTIVATIONS:
            raise HubconvError(
                f"The setting hidden_act is {stated[:40]}, and must be one of {', '.join(_ACTIVATIONS)}."
            )
        if stated == "gelu":
            self.notes.append(
                "No graph shows the form of GELU, so it is the tanh form, as in Google's code since February 2019. "
                "--set hidden_act=gelu_erf gives the earlier one."
            )
        return _ACTIVATIONS[stated]

    def epsilon(self) -> float:
        found = self.graph.epsilon if self.graph else None
        stated = self.fraction("layer_norm_eps", found or 1e-12)
        if found and stated != found:
            self._contradiction("layer_norm_eps", found)
        return found or stated

    def dropout(self, key: str) -> float:
        if self.graph and self.get(key) is None:
            with parsing(self._name, "one that hubconv can follow"):
                return self.fraction(key, self.graph.dropout(of_attention=key.startswith("attention")))
        return self.fraction(key, 0.1)

    def _contradiction(self, key: str, found: object) -> None:
        if key in self._overrides:
            raise HubconvError(f"--set says that {key} is {self.text(key)[:40]}, and the model itself shows {found}.")
        text = f"The config says that {key} is {self.text(key)[:40]}, and the model itself shows {found}."
        if self._binds:
            raise HubconvError(f"{text} Is it this model's config?")
        self.notes.append(f"{text} The model counts.")
