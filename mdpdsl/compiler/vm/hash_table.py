"""Hash tables of fixed-width keys, by open addressing with linear probing.

Keys lie one after another in a flat array. A bucket holds a key's number plus one, or 0 if empty.
Indices are made unsigned because Numba then leaves out its test for a negative one.
"""

from typing import Any, NamedTuple

import numpy as np

from mdpdsl.jit.kernel import Kernel, inlined, prefetch
from mdpdsl.model.arrays import Integers
from mdpdsl.system.threads import in_blocks

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio.
_HALF = np.uint64(32)
_PREFETCH_KEYS = 16  # How far ahead memory is asked for. More hides more waiting, and evicts more.
_BATCH = 1 << 16  # Keys indexed between returns to Python.
_PASSES_PER_KEY = 12  # What a key costs uncompiled, as `Kernel.sized` counts.


class Words(NamedTuple):
    """The key `array[at : at + width]`."""

    array: Integers
    at: Any
    width: Any


class KeyTable(NamedTuple):
    keys: Integers  # (capacity * width,)
    buckets: Integers
    width: Any
    shift: Any  # Unless it is 0, a key shifted by it is its own bucket, and nothing is hashed.


@inlined
def copy_words(target: Integers, to: Any, source: Integers, at: Any, count: Any) -> None:
    """Most keys have one word, and none has less, so the first stays out of the loop."""
    target[np.uint64(to)] = source[np.uint64(at)]
    while count > 1:
        count -= 1
        target[np.uint64(to + count)] = source[np.uint64(at + count)]


@inlined
def find_bucket(keys: Integers, stride: Any, buckets: Integers, key: Words) -> Any:
    """The bucket that holds the key, or the empty one where it belongs."""
    return _probe(keys, stride, buckets, _first_bucket(buckets, key), key)


@inlined
def _first_bucket(buckets: Integers, key: Words) -> Any:
    """The hash: where the search for a key begins."""
    array, at, word = key
    mixed = np.uint64(array[np.uint64(at)])
    while word > 1:
        word -= 1
        mixed = (mixed ^ mixed >> _HALF) * _MIXER ^ np.uint64(array[np.uint64(at + word)])
    mixed = (mixed ^ mixed >> _HALF) * _MIXER
    mixed = (mixed ^ mixed >> _HALF) * _MIXER
    return mixed >> _HALF & np.uint64(len(buckets) - 1)


@inlined
def _probe(keys: Integers, stride: Any, buckets: Integers, bucket: Any, key: Words) -> Any:
    array, at, width = key
    while buckets[bucket]:
        held = np.int64(buckets[bucket] - 1) * stride
        if keys[np.uint64(held)] == array[np.uint64(at)]:
            word = 1
            while word < width and keys[np.uint64(held + word)] == array[np.uint64(at + word)]:
                word += 1
            if word == width:
                break
        bucket = bucket + np.uint64(1) & np.uint64(len(buckets) - 1)
    return bucket


@inlined
def intern(
    table: KeyTable, known: Any, source: Integers, first: Any, stride: Any, numbers: Integers
) -> Any:
    """Fill `numbers` for the keys that lie `stride` apart in `source`, adding those that are new.

    The table holds `known` keys; gives how many it holds afterwards. All are hashed first, so that
    the buckets of later keys can be fetched while earlier ones are looked up.
    """
    keys, buckets, width, shift = table
    count = len(numbers)
    for item in range(count):
        at = first + item * stride
        if shift:
            numbers[item] = source[np.uint64(at)] >> shift
        else:
            numbers[item] = _first_bucket(buckets, Words(source, at, width))
    for item in range(min(count, 3 * _PREFETCH_KEYS)):
        prefetch(buckets, np.uint32(numbers[item]))
    for item in range(count):
        if item + 3 * _PREFETCH_KEYS < count:
            prefetch(buckets, np.uint32(numbers[item + 3 * _PREFETCH_KEYS]))
        if item + _PREFETCH_KEYS < count and not shift:
            prefetch(keys, (buckets[np.uint32(numbers[item + _PREFETCH_KEYS])] - 1) * width)
        at = first + item * stride
        bucket = np.uint64(np.uint32(numbers[item]))
        if not shift:
            bucket = _probe(keys, width, buckets, bucket, Words(source, at, width))
        if not buckets[bucket]:
            copy_words(keys, known * width, source, at, width)
            known += 1
            buckets[bucket] = known
        numbers[item] = buckets[bucket] - 1
    return known


def empty_buckets(capacity: int) -> Integers:
    """Buckets for this many keys: a power of two, at most two thirds full."""
    return np.zeros(1 << min(capacity * 3 // 2, 2**32 - 1).bit_length(), np.int32)


def index_keys(table: KeyTable, count: int) -> None:
    """Enter the table's first `count` keys, which are distinct, in its empty buckets."""
    numbers = np.empty(min(count, _BATCH), np.int32)
    run = _intern_batch.sized(_PASSES_PER_KEY * count)
    for first in range(0, count, _BATCH):
        run(table, first, table.keys[first * table.width :], numbers[: count - first])


def look_up(table: KeyTable, keys: Integers, numbers: Integers) -> None:
    """Fill `numbers` for the keys, (count, words). The table must hold them all."""
    run = _intern_batch.sized(_PASSES_PER_KEY * len(keys))
    in_blocks(lambda part: run(table, 0, keys[part].ravel(), numbers[part]), len(keys))


@Kernel
def _intern_batch(table: KeyTable, known: int, keys: Integers, numbers: Integers) -> None:
    intern(table, known, keys, 0, table.width, numbers)
