import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankgate.kernels import hashing, segments

pairs = st.tuples(st.integers(-3, 3), st.integers(-(2**63), 2**63 - 1))


@given(st.lists(st.lists(pairs, max_size=40), max_size=5))
def test_sorting_within_segments_is_a_stable_sort_of_each(lists):
    flat = [pair for own in lists for pair in own]
    offsets = segments.offsets_of(np.array([len(own) for own in lists], int))
    order = np.arange(len(flat))
    first, second = np.array(flat, np.int64).reshape(-1, 2).T
    opens = segments.sort_within(offsets, order, first, second)
    owner = segments.owners(offsets).tolist()
    assert order.tolist() == sorted(range(len(flat)), key=lambda row: (owner[row], flat[row]))
    assert opens.sum() == sum(len(set(own)) for own in lists)


@given(st.lists(st.integers(0, 50), min_size=1), st.lists(st.integers(-1, 51), max_size=300))
def test_search_agrees_with_numpy(ladder, queries):
    ladder, queries = np.sort(ladder), np.array(queries, np.int64)
    found = np.empty(len(queries), np.int64)
    segments.search(ladder, queries, found)
    assert found.tolist() == ladder.searchsorted(queries).tolist()


@given(st.floats(allow_nan=False), st.floats(allow_nan=False))
def test_float_order_compares_as_floats_do(a, b):
    left, right = segments.float_order(np.array([a, b]))
    assert (left < right, left == right) == (a < b, a == b)


def test_both_zeros_are_one_score():
    assert len(set(segments.float_order(np.array([0.0, -0.0])))) == 1


def test_text_keys_tell_similar_ids_apart_in_any_encoding():
    texts = ["7", "07", "007", "", "\0", "\0\0", "abcdefgh", "abcdefgh\0", "bbcdefghi", "abcdefghi"]
    keys = hashing.text_keys(pa.array(texts))
    assert len(set(keys)) == len(texts)
    assert (hashing.text_keys(pa.array(texts)[3:]) == keys[3:]).all()
    assert (hashing.text_keys(pa.array(texts).dictionary_encode()) == keys).all()


def test_a_user_sample_has_its_share_of_every_shard_and_nests():
    keys = hashing.text_keys(pa.array(map(str, range(40_000))))
    small, large = (hashing.in_sample(keys, share, 0) for share in (0.1, 0.5))
    assert large[small].all()
    assert (abs(np.bincount(hashing.shard_of(keys, 4), small) - 1_000) < 120).all()


def test_looking_up_follows_numpy_at_both_ends():
    table = np.array([5, 6, 7])
    assert segments.look_up(table, np.array([2, -1, 0, -3], np.int32)).tolist() == [7, 7, 5, 5]
    for outside in (3, -4):
        with pytest.raises(IndexError):
            segments.look_up(table, np.array([outside], np.int32))


@given(st.lists(st.lists(st.integers(0, 99), max_size=40), min_size=1, max_size=5), st.data())
def test_picking_segments_is_indexing_a_list_of_lists(lists, data):
    chosen = data.draw(st.lists(st.integers(0, len(lists) - 1)))
    offsets = segments.offsets_of(np.array([len(own) for own in lists]))
    values = np.array([value for own in lists for value in own], np.int8)
    offsets, values = segments.pick(offsets, values, np.array(chosen, np.int64))
    assert [own.tolist() for own in np.split(values, offsets)[1:-1]] == [lists[i] for i in chosen]
