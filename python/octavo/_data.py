"""Samples from arrays and iterables, in the parts that the library reads."""

import mmap
import random
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, TypeAlias

import numpy as np

from ._arrays import Array, is_array, to_array
from ._errors import InputError

Batch: TypeAlias = tuple[dict[str, Array], Array | None]
Ranks: TypeAlias = dict[str, int | None]

_LABEL_KEYS = ("labels", "label", "targets", "target", "y")
_IMAGE_KEYS = ("pixel_values", "images", "image", "img", "x")
_PART_BYTES = 64 << 20


class Source:
    """Lends `data` to a workflow. If it `streams`, it is read once, a part at a time; otherwise it is kept."""

    def __init__(self, data: Any, name: str, *, labelled: bool, streams: bool) -> None:
        self._data, self._name, self._labelled, self._streams = data, name, labelled, streams
        self._kept: list[Batch] | None = None

    def open(
        self, ports: Sequence[tuple[str, str, Sequence[int] | None, Any]], samples: int, seed: int
    ) -> Iterator[list[Batch]]:
        """The parts of the data. The library draws its `samples` from the first, if that has more."""
        ranks = {name: None if shape is None else len(shape) for name, _, shape, _ in ports}
        if self._kept is None:
            if is_array(self._data) or isinstance(self._data, tuple | Mapping) or _is_inputs_and_labels(self._data):
                self._kept = [self._split(self._data, ranks)]
            elif isinstance(self._data, list):
                self._kept = [self._split(batch, ranks) for batch in self._data]
            else:
                batches = (self._split(batch, ranks) for batch in self._draw(samples, seed))
                limited = _first_samples(batches, samples) if samples else batches
                if self._streams:
                    return _in_parts(limited)
                self._kept = _spool(limited)
        return iter([self._kept])

    def _draw(self, samples: int, seed: int) -> Iterable[Any]:
        """The batches. From a DataLoader, they are of a seeded subset of all that its sampler would visit."""
        data = self._data
        if loaders := sys.modules.get("torch.utils.data"):
            if isinstance(data, loaders.Dataset) and not isinstance(data, loaders.IterableDataset):
                data = loaders.DataLoader(data)
            if _can_redraw(loaders, data):
                return _redrawn(loaders, data, samples, seed)
        try:
            batches: Iterator[Any] = iter(data)
        except TypeError:
            kind = type(data).__name__
            raise TypeError(f"'{self._name}' must be a path, arrays or an iterable of batches, not {kind}") from None
        return batches

    def _split(self, batch: Any, ranks: Ranks) -> Batch:
        given, labels = self._find(batch, list(ranks))
        inputs = {
            name: to_array(value, f"{self._name}: input '{name}'") for name, value in zip(ranks, given, strict=True)
        }
        is_numeric = is_array(labels) or isinstance(labels, int | float) or _is_numbers(labels)
        truth = to_array(labels, f"{self._name}: labels") if self._labelled and is_numeric else None
        if all(array.ndim + 1 == ranks[name] for name, array in inputs.items()):
            return {name: array[None] for name, array in inputs.items()}, None if truth is None else truth[None]
        return inputs, truth

    def _find(self, batch: Any, names: list[str]) -> tuple[Sequence[Any], Any]:
        """One value for each input, and the labels or None."""
        if isinstance(batch, Mapping):
            keys = names
            if len(names) == 1 and names[0] not in batch:
                others = [key for key in batch if key not in _LABEL_KEYS]
                keys = others if len(others) == 1 else [key for key in _IMAGE_KEYS if key in batch][:1] or names
            if missing := [key for key in keys if key not in batch]:
                raise InputError(f"{self._name}: a batch has no key for the input '{missing[0]}'; it has {list(batch)}")
            return [batch[key] for key in keys], next(
                (batch[key] for key in _LABEL_KEYS if key in batch and key not in keys), None
            )
        items = list(batch) if isinstance(batch, tuple | list) else [batch]
        if items and (isinstance(items[0], Mapping) or len(names) > 1 and isinstance(items[0], tuple | list)):
            given, labels = self._find(items[0], names)
            return given, items[1] if len(items) > 1 else labels
        if len(items) < len(names):
            raise InputError(f"{self._name}: a batch holds {len(items)} arrays, but the model's inputs are {names}")
        return items[: len(names)], items[len(names)] if len(items) > len(names) else None


def _is_numbers(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, int | float | np.number) for item in value)


def _is_inputs_and_labels(data: object) -> bool:
    """A DataLoader yields each batch as a list. Unlike the batches in a list of them, its items differ in rank."""
    return (
        isinstance(data, list)
        and len(data) > 1
        and getattr(data[0], "ndim", 0) > 2
        and getattr(data[-1], "ndim", 0) == 1
    )


def _can_redraw(loaders: Any, data: Any) -> bool:
    """Whether a loader does nothing but batch what a finite sampler gives it."""
    is_plain = getattr(type(data), "__iter__", None) is loaders.DataLoader.__iter__
    return (
        is_plain and type(data.batch_sampler) is loaders.BatchSampler and isinstance(data.batch_sampler.sampler, Sized)
    )


def _redrawn(loaders: Any, loader: Any, samples: int, seed: int) -> Iterable[Any]:
    indices = list(loader.batch_sampler.sampler)
    if all(isinstance(index, int) for index in indices):
        indices.sort()  # So that shuffling does not change the result.
    if 0 < samples < len(indices):
        indices = [indices[i] for i in sorted(random.Random(seed).sample(range(len(indices)), samples))]
    kept = ("num_workers", "collate_fn", "timeout", "worker_init_fn", "multiprocessing_context")
    batches: Iterable[Any] = loaders.DataLoader(
        loader.dataset, loader.batch_sampler.batch_size, sampler=indices, **{key: getattr(loader, key) for key in kept}
    )
    return batches


def _changed(batch: Batch, change: Any) -> Batch:
    inputs, labels = batch
    return {name: change(array) for name, array in inputs.items()}, None if labels is None else change(labels)


def _first_samples(batches: Iterable[Batch], count: int) -> Iterator[Batch]:
    for batch in batches:
        first = next(iter(batch[0].values()))
        rows = len(first) if first.ndim else 1
        yield batch if rows <= count else _changed(batch, lambda array, end=count: np.atleast_1d(array)[:end])
        count -= rows
        if count <= 0:
            return


def _in_parts(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
    part, size = [], 0
    for batch in batches:
        # An iterable may fill the same memory again for its next batch.
        part.append(_changed(batch, np.copy))
        size += sum(array.nbytes for array in batch[0].values())
        if size >= _PART_BYTES:
            yield part
            part, size = [], 0
    yield part


def _spool(batches: Iterable[Batch]) -> list[Batch]:
    """The batches as views of one temporary file, so that memory need not hold them."""
    with tempfile.TemporaryFile() as file:

        def write(array: Array) -> tuple[Any, ...]:
            start = file.seek(file.tell() + -file.tell() % 64)
            file.write(array.reshape(-1).view(np.uint8).data)
            return array.shape, array.dtype, start

        places = [_changed(batch, write) for batch in batches]
        file.write(b"\0")  # An empty file cannot be mapped.
        file.flush()
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return [_changed(batch, lambda place: np.ndarray(place[0], place[1], memory, place[2])) for batch in places]
