"""A stack's states are the output of each layer and then its own. They come one at a time, and none is held."""

from collections import deque
from collections.abc import Generator, Iterator

from hubconv.containers.tensor import Array
from hubconv.formats.runner import Output


def layer_outputs(prefix: str, states: Iterator[Array]) -> Generator[Output, None, Array]:
    """Yields those of the layers, and returns the stack's own."""
    state = next(states)
    for index, following in enumerate(states):
        yield Output(f"{prefix}layer {index}", state)
        state = following
    return state


def final(states: Iterator[Array]) -> Array:
    return deque(states, maxlen=1).pop()
