"""pickle's stack machine, for its binary protocols.

Python's own cannot be made safe for a stranger's bytes: ten of them make it fill gigabytes for its memo, and a nested
key makes it hash for ever, or overflow the stack. This one takes time and memory in step with what it has read.
"""

import os
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import length_hint
from struct import Struct
from typing import IO, Any

from hubconv.containers.limits import check_nesting, max_values

_SHORT = (pickle.SHORT_BINUNICODE, pickle.SHORT_BINSTRING, pickle.SHORT_BINBYTES)
_LAYOUTS = {
    "<B": (pickle.BINPUT, pickle.BINGET, pickle.BININT1, pickle.LONG1, pickle.PROTO, *_SHORT),
    "<H": (pickle.BININT2,),
    "<i": (pickle.BININT,),
    "<I": (pickle.LONG_BINPUT, pickle.LONG_BINGET, pickle.BINUNICODE, pickle.BINSTRING, pickle.BINBYTES),
    "<Q": (pickle.BINUNICODE8, pickle.BINBYTES8, pickle.BYTEARRAY8, pickle.FRAME),
    ">d": (pickle.BINFLOAT,),
}
_NUMBER_AFTER = {code: Struct(layout) for layout, codes in _LAYOUTS.items() for code in codes}
_PUTS, _GETS = {pickle.BINPUT, pickle.LONG_BINPUT}, {pickle.BINGET, pickle.LONG_BINGET}
_NUMBERS = {pickle.BININT1, pickle.BININT2, pickle.BININT, pickle.BINFLOAT}
_TEXTS = {pickle.BINUNICODE, pickle.SHORT_BINUNICODE, pickle.BINUNICODE8, pickle.BINSTRING, pickle.SHORT_BINSTRING}
_BYTES = {pickle.SHORT_BINBYTES, pickle.BINBYTES, pickle.BINBYTES8, pickle.BYTEARRAY8}
_CONSTANTS = {pickle.NONE: None, pickle.NEWTRUE: True, pickle.NEWFALSE: False, pickle.EMPTY_TUPLE: ()}
_TUPLES = {pickle.TUPLE1: 1, pickle.TUPLE2: 2, pickle.TUPLE3: 3}
_CALLS = {pickle.REDUCE, pickle.NEWOBJ}
_LONGEST_KEY = 64


@dataclass(eq=False, slots=True, repr=False)
class Record:
    """What a pickle wanted to build: the global's name, its arguments, and the state and items set afterwards."""

    name: str
    arguments: tuple[Any, ...] = ()
    state: Any = None
    items: list[Any] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"a call of {self.name}"


class Machine:
    """A global becomes a record, and so does a call of one that has no builder. A set becomes a list or a tuple."""

    def __init__(
        self,
        file: IO[bytes],
        named: Callable[[str], Record],
        builders: Mapping[str, Callable[..., Any]],
        persistent: Callable[[Any], Any] | None,
    ) -> None:
        self._file, self._named, self._persistent = file, named, persistent
        self._builders = {"collections.OrderedDict": self._ordered_dict, **builders}
        self._start, self._end = file.tell(), file.seek(0, os.SEEK_END)
        self._copied = 0
        file.seek(self._start)
        self._stack: list[Any] = []
        self._marks: list[int] = []

    def run(self, steps: int) -> Any:
        """The most frequent steps are taken here, without a call."""
        read, stack, push, number_after = self._file.read, self._stack, self._stack.append, _NUMBER_AFTER.get
        memo: dict[int, Any] = {}
        for _ in range(steps):
            if layout := number_after(code := read(1)):
                (number,) = layout.unpack(read(layout.size))
                if code in _GETS:
                    push(memo[number])
                elif code in _PUTS:
                    memo[number] = stack[-1]
                elif code in _NUMBERS:
                    push(number)
                elif code not in (pickle.PROTO, pickle.FRAME):
                    push(self._sized(code, number))
            elif code == pickle.MEMOIZE:
                memo[len(memo)] = stack[-1]
            elif code == pickle.MARK:
                self._marks.append(len(stack))
            elif code in _CONSTANTS:
                push(_CONSTANTS[code])
            elif code in _TUPLES:
                push(tuple(self._popped(len(stack) - _TUPLES[code])))
            elif code in _CALLS:
                arguments = stack.pop()
                stack[-1] = self._called(stack[-1], arguments)
            elif code == pickle.STOP:
                check_nesting(stack[-1], max_values(self._file.tell() - self._start))
                return stack[-1]
            else:
                self._step(code)
        raise ValueError(f"its pickle has more than {steps:,} steps, which is the limit")

    def _step(self, code: bytes) -> None:
        stack = self._stack
        match code:
            case pickle.EMPTY_DICT:
                stack.append({})
            case pickle.BUILD:
                state = stack.pop()
                if isinstance(stack[-1], Record):  # a state dict's attributes are of no use
                    stack[-1].state = state
            case pickle.SETITEMS | pickle.SETITEM:
                items = self._popped(self._marks.pop() if code == pickle.SETITEMS else len(stack) - 2)
                _set_items(stack[-1], items[::2], items[1::2])
            case pickle.TUPLE | pickle.FROZENSET:
                stack.append(tuple(self._popped(self._marks.pop())))
            case pickle.BINPERSID if self._persistent:
                stack[-1] = self._persistent(stack[-1])
            case pickle.EMPTY_LIST | pickle.EMPTY_SET:
                stack.append([])
            case pickle.APPENDS | pickle.ADDITEMS | pickle.APPEND:
                items = self._popped(len(stack) - 1 if code == pickle.APPEND else self._marks.pop())
                (stack[-1].items if isinstance(stack[-1], Record) else stack[-1]).extend(items)
            case pickle.GLOBAL:
                stack.append(self._named(f"{self._line()}.{self._line()}"))
            case pickle.STACK_GLOBAL:
                stack.append(self._named(".".join(self._popped(len(stack) - 2))))
            case pickle.NEWOBJ_EX:
                kind, arguments, _keywords = self._popped(len(stack) - 3)
                stack.append(self._called(kind, arguments))
            case pickle.INT | pickle.LONG:  # protocol 1 has truth values and large numbers as text
                stack.append(line == "01" if (line := self._line()) in ("00", "01") else int(line.removesuffix("L")))
            case pickle.POP | pickle.POP_MARK:
                self._popped(len(stack) - 1 if code == pickle.POP else self._marks.pop())
            case _:
                raise ValueError(f"its pickle has the unknown step {code!r}" if code else "its pickle has no end")

    def _popped(self, start: int) -> list[Any]:
        if start < 0:
            raise ValueError("its pickle takes a value that it has not made")
        items = self._stack[start:]
        del self._stack[start:]
        return items

    def _sized(self, code: bytes, size: int) -> str | bytes | int:
        if size > self._end or len(content := self._file.read(size)) < size:
            raise ValueError(f"its pickle claims a value of {size:,} bytes, and ends before that")
        if code in _TEXTS:
            return content.decode("utf-8", "surrogatepass")
        return content if code in _BYTES else int.from_bytes(content, "little", signed=True)

    def _line(self) -> str:
        return self._file.readline(256).decode().removesuffix("\n")

    def _called(self, function: Record, arguments: tuple[Any, ...]) -> Any:
        if type(function) is not Record or type(arguments) is not tuple:
            raise ValueError("its pickle calls what is no function")
        if not (builder := self._builders.get(function.name)):
            return Record(function.name, arguments)
        # A builder may copy its arguments, and the memo can hand it the same ones again and again.
        self._copied += len(arguments) + (length_hint(arguments[0]) if arguments else 0)
        if self._copied > max_values(0) and self._copied > max_values(self._file.tell() - self._start):
            raise ValueError("its references repeat more values than the limit allows")
        return builder(*arguments)

    def _ordered_dict(self, pairs: Sequence[Sequence[Any]] = ()) -> dict[Any, Any]:
        """Python 2 passes the items, and Python 3 sets them afterwards."""
        items: dict[Any, Any] = {}
        _set_items(items, [key for key, _ in pairs], [value for _, value in pairs])
        return items


def _set_items(target: Any, keys: list[Any], values: list[Any]) -> None:
    if isinstance(target, Record):
        target.items += zip(keys, values, strict=True)
        return
    for key in keys:
        if type(key) is int and key.bit_length() > _LONGEST_KEY:  # their hashes can be made to collide
            raise ValueError(f"a key has more than {_LONGEST_KEY} bits, which is the limit")
        if type(key) is tuple:
            check_nesting(key, _LONGEST_KEY)
    dict.update(target, zip(keys, values, strict=True))
