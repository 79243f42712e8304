"""HDF5 files of contiguous datasets. h5py lays out and finds them, and the arrays never pass through it."""

import os
import tempfile
from collections.abc import Mapping

import h5py

from hubconv.containers.blob import Blob
from hubconv.containers.stream import Stream
from hubconv.containers.tensor import STORAGE, Tensor
from hubconv.errors import needing_temporary_room, parsing


def load(blob: Blob) -> dict[str, Tensor]:
    """Every dataset that has values, by its path."""
    tensors = {}

    def visit(path: str, item: object) -> None:
        if not isinstance(item, h5py.Dataset) or not item.size:
            return
        if (start := item.id.get_offset()) is None or item.dtype.name not in STORAGE or not item.dtype.isnative:
            raise ValueError(f"{path} is not a contiguous array of little-endian numbers")
        tensors[path] = Tensor.stored(blob.part(start, item.nbytes), item.shape, item.dtype.name)

    with parsing(blob.name, "an HDF5 file"), blob.open() as content, h5py.File(content) as file:
        file.visititems(visit)
    return tensors


def dump(tensors: Mapping[str, Tensor]) -> Stream:
    """No tensor may be empty or bfloat16."""
    parts = []
    # The skeleton is sparse: it has holes where the values belong.
    with needing_temporary_room("the outline of an HDF5 file"), tempfile.TemporaryFile() as skeleton:
        starts = _lay_out(skeleton, tensors)
        skeleton.seek(0)
        for path in sorted(starts, key=starts.__getitem__):
            tensor = tensors[path]
            parts += [Stream.of(skeleton.read(starts[path] - skeleton.tell())), Stream(tensor.nbytes, tensor.blocks)]
            skeleton.seek(tensor.nbytes, os.SEEK_CUR)
        return Stream.joined([*parts, Stream.of(skeleton.read())])


def _lay_out(skeleton: object, tensors: Mapping[str, Tensor]) -> dict[str, int]:
    """Writes all but the arrays, in the oldest form of the format and without times. Returns where each starts."""
    starts = {}
    with h5py.File(skeleton, "w", libver=("earliest", "v108")) as file:
        for path, tensor in tensors.items():
            if not tensor.shape:  # h5py ignores a scalar's properties
                file.create_dataset(path, data=tensor.load(), track_times=False)
                continue
            unfilled = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            unfilled.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            unfilled.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
            dataset = file.create_dataset(path, tensor.shape, tensor.dtype, dcpl=unfilled, track_times=False)
            starts[path] = dataset.id.get_offset()
    return starts
