"""The raw files of one conversion, and the record of which were used. Readers and runners both start here."""

from hubconv.source.inputs import FileOption, Input
from hubconv.source.names import is_hub_name
from hubconv.source.source import Source

__all__ = ["FileOption", "Input", "Source", "is_hub_name"]
