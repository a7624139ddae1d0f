"""Keyword arguments as a pb_options."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from ._arrays import View, byte_size, host_view
from ._library import encode, lib, sizes_array
from ._types import TYPES

# What joins the numbers of an entry such as shape={"image": (1, 3, 224, 224)}.
_SEPARATORS = {"shape": "x", "dim": ":", "layout": ","}


def tensor_arguments(view: View) -> tuple[object, ...]:
    """The type, shape, rank, data and size, as the calls that take a tensor list them."""
    address, signature, _ = view
    type, shape, _ = signature
    return TYPES[type].number, sizes_array(shape), len(shape), address, byte_size(signature)


def _texts(key: str, value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, entry in value.items():
            parts = entry if isinstance(entry, list | tuple) else [entry]
            words = ("" if part is None else str(part) for part in parts)
            yield f"{name}={_SEPARATORS.get(key, ',').join(words)}"
    elif isinstance(value, list | tuple):
        for entry in value:
            yield from _texts(key, entry)
    elif isinstance(value, bool):
        yield "on" if value else "off"
    elif value is not None:
        yield os.fspath(value) if isinstance(value, os.PathLike) else str(value)


@contextlib.contextmanager
def options_of(settings: Mapping[str, Any]) -> Iterator[int]:
    """A list sets its key several times, and None leaves it at its default."""
    setters = {"weights": lib.pb_options_set_weight, "constant": lib.pb_options_set_constant}
    options = lib.pb_options_create()
    views = []  # pb reads weights only when the options are used
    try:
        for key, value in settings.items():
            if key in setters and isinstance(value, Mapping):
                for name, array in value.items():
                    if key == "constant" and type(array) in (bool, int, float):
                        # Python's numbers have no type of their own, so they take the input's.
                        text = f"{name}={str(array).lower()}"  # true, not True
                        lib.pb_options_set(options, b"constant", encode(text))
                        continue
                    views.append(host_view(array))
                    setters[key](options, encode(name), *tensor_arguments(views[-1]))
            elif key == "samples":
                for name, array in (pair for sample in value for pair in sample.items()):
                    views.append(host_view(array))
                    lib.pb_options_add_sample(options, encode(name), *tensor_arguments(views[-1]))
            else:
                for text in _texts(key, value):
                    lib.pb_options_set(options, encode(key), encode(text))
        yield options
    finally:
        lib.pb_options_free(options)
