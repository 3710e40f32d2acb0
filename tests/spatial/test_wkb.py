import random
import struct

import numpy as np
import pyarrow as pa
import pytest
import shapely

from nunatak.kernels import wkb

TEXTS = [
    "POINT (1 2)",
    "POINT EMPTY",
    "POINT Z (1 2 3)",
    "POINT M (1 2 4)",
    "LINESTRING ZM (1 2 3 4, -5 6 7 -8)",
    "LINESTRING EMPTY",
    "POLYGON ((0 0, 9 0, 9 9, 0 0), (5 1, 6 1, 6 2, 5 1))",
    "POLYGON EMPTY",
    "MULTIPOINT ((1 2), EMPTY, (-3 4))",
    "MULTILINESTRING ((0 0, 1 1), (2 2, 3 -3))",
    "MULTIPOLYGON Z (((0 0 1, 1 0 2, 1 1 3, 0 0 1)))",
    "GEOMETRYCOLLECTION (GEOMETRYCOLLECTION (POINT (7 8), MULTIPOINT EMPTY), POINT (0 1))",
    "GEOMETRYCOLLECTION EMPTY",
]
SHAPES = shapely.from_wkt(TEXTS)
KINDS = np.array([1, 2, 2, 3, 4, 5, 6, 7])  # by shapely's type id


@pytest.mark.parametrize("type", [pa.binary(), pa.large_binary(), pa.binary_view()])
@pytest.mark.parametrize("byte_order", [0, 1])
@pytest.mark.parametrize("flavor", ["iso", "extended"])
def test_kinds_and_boxes_are_shapelys(type, byte_order, flavor):
    values = shapely.to_wkb(SHAPES, byte_order=byte_order, flavor=flavor)
    kinds, flags, boxes = wkb.survey(pa.array([b"", None, *values], type)[1:], with_zm=True)
    assert list(kinds) == [wkb.NULL, *KINDS[shapely.get_type_id(SHAPES)]]
    np.testing.assert_array_equal(boxes[1:, :4], shapely.bounds(SHAPES))
    assert np.isnan(boxes[0]).all()
    assert list(boxes[5, 4:]) == [3, 7, -8, 4]
    np.testing.assert_array_equal(boxes[4, 4:], [np.nan, np.nan, 4, 4])
    expected = shapely.has_z(SHAPES) * wkb.HAS_Z + shapely.has_m(SHAPES) * wkb.HAS_M
    assert list(flags[1:]) == list(expected + (expected > 0) * (flavor != "iso") * wkb.EXTENDED)


def test_points_go_both_ways():
    x, y = np.array([1.5, 0, -2]), np.array([3.0, 0, 4])
    array = wkb.points(x, y, np.array([True, False, True]))
    assert array.to_pylist() == [shapely.Point(1.5, 3).wkb, None, shapely.Point(-2, 4).wkb]
    np.testing.assert_array_equal(wkb.survey(array[1:]).boxes[:, :2], [[np.nan, np.nan], [-2, 4]])
    assert len(wkb.survey(wkb.points(x[:0], y[:0])).kinds) == 0


def test_cut_padded_and_overly_deep_values_are_broken():
    values = shapely.to_wkb(SHAPES, flavor="iso")
    bad = [value[:size] for value in values for size in range(len(value))]
    bad += [value + b"\0" for value in values]
    level = struct.pack("<BII", 1, wkb.COLLECTION, 1)
    bad.append(level * (wkb.DEEPEST + 1) + values[0])
    assert set(wkb.survey(pa.array(bad)).kinds) == {wkb.BROKEN}
    assert wkb.survey(pa.array([level * wkb.DEEPEST + values[0]])).kinds[0] == wkb.COLLECTION


def test_whatever_passes_as_sound_is_read_alike_by_geos():
    rng = random.Random(0)
    seeds = [v for order in (0, 1) for v in shapely.to_wkb(SHAPES, byte_order=order, flavor="iso")]
    values = []
    for _ in range(30_000):
        value = bytearray(rng.choice(seeds))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(value))
            value[at] = rng.choice(
                [0, 1, 2, 3, 7, 0x20, 0x7F, 0x80, 0xF0, 0xFF, rng.randrange(256)]
            )
        values.append(bytes(value))
    kinds, flags, boxes = wkb.survey(pa.array(values))
    sound = (kinds > 0) & (flags & (wkb.DEGENERATE | wkb.NOT_FINITE) == 0)
    assert 1000 < sound.sum() < 29_000
    with np.errstate(invalid="ignore"):
        shapes = shapely.from_wkb(np.array(values, object)[sound])
    assert list(kinds[sound]) == list(KINDS[shapely.get_type_id(shapes)])
    for shape, box in zip(shapes, boxes[sound], strict=True):
        xy = shapely.get_coordinates(shape)
        assert list(box) == [*xy.min(0), *xy.max(0)] if len(xy) else np.isnan(box).all()
