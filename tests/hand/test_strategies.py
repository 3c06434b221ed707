"""Three strategies that simpler loop IRs cannot say, each as a short schedule."""

import ml_dtypes
import numpy as np
import pytest

import fuser
from fuser import emulator

BFLOAT16 = ml_dtypes.bfloat16


def softmax(x):
    wide = x.astype(np.float32)
    e = np.exp(wide - wide.max(axis=1, keepdims=True))
    return (e / e.sum(axis=1, keepdims=True)).astype(x.dtype)


def deal(nest, loop, *factors):
    nest = nest.split_with_mask(loop, *factors)
    return nest, *nest.inside(loop, len(factors))


def run(nest, x):
    with emulator.counting() as counts:
        result = nest.compile()(x)
    (launch,) = nest.compile().bind(x).plan.kernels[0].kernel.launches
    return result, launch, counts[0]


def rows(shape, dtype):
    x = np.random.default_rng(0).normal(size=shape).astype(dtype)
    x[0, 0], x[1, -1], x[2, :-1] = 9, 9, -np.inf
    return x


def assert_is_softmax(result, x):
    tolerance = 2**-7 if x.dtype == BFLOAT16 else 1e-5
    np.testing.assert_allclose(result.astype(np.float64), softmax(x.astype(np.float32)), rtol=tolerance)


def softmax_by_rows(x):
    nest = fuser.jit(softmax, device="emulator").loops(x)
    (row, column), (out_row, out_column) = nest.loops_of("total"), nest.loops_of("out")
    return nest.share(row, out_row).share(column, out_column), row, column


@pytest.mark.parametrize(("dtype", "width"), [(np.float32, 4), (BFLOAT16, 8)])
def test_an_odd_row_waits_in_the_registers_of_a_cluster(dtype, width):
    x = rows((9, 4099), dtype)
    nest, row, column = softmax_by_rows(x)
    nest = nest.bind(row, "blockIdx.x").shift(column, row * x.shape[1] % width)
    nest, peer, thread, lane = deal(nest, column, 4, 64, width)
    nest = nest.bind(peer, "clusterIdx.x").bind(thread, "threadIdx.x").unroll(column).vectorize(lane)
    nest = nest.cache("x", row).rfactor("total", keep=[peer, thread])

    result, launch, traffic = run(nest, x)
    assert_is_softmax(result, x)
    assert (launch.blocks, launch.cluster, launch.threads) == (9 * 4, 4, 64)
    assert nest.cuda().count("cluster_arrive") == 1
    assert "load_words<4>" in nest.cuda()
    assert "store_words<4>" in nest.cuda()
    assert traffic.read_sectors * 32 < 1.1 * x.nbytes


def test_an_odd_row_is_cut_into_a_scalar_head_and_an_aligned_body():
    x = rows((5, 1027), np.float32)
    nest, row, head = softmax_by_rows(x)
    nest = nest.bind(row, "blockIdx.x").cut(head, -(row * x.shape[1]) % 4)
    _, body = nest.loops_of("total_tail")
    nest, peer, thread, lane = deal(nest, body, 2, 32, 4)
    nest = nest.bind(peer, "clusterIdx.x").bind(thread, "threadIdx.x").unroll(body).vectorize(lane)
    nest = nest.cache("x", row).rfactor("total_tail", keep=[peer, thread])

    result, launch, _ = run(nest, x)
    assert_is_softmax(result, x)
    assert launch.cluster == 2
    assert "store_words<4>" in nest.cuda()


@pytest.mark.parametrize("count", [32, 37])
def test_short_odd_rows_pass_through_shared_memory_as_one_flat_span(count):
    x = rows((count, 197), BFLOAT16)
    nest, block, column = softmax_by_rows(x)
    nest, row = deal(nest, block, 8)
    nest = nest.bind(block, "blockIdx.x").cache("x", block, "shared").cache_write("out", block, "shared")
    for copy in ("x_shared", "out"):
        _, span, rest = nest.loops_of(copy)
        nest, thread, lane = deal(nest.merge(span, rest), span, 128, 8)
        nest = nest.bind(thread, "threadIdx.x").unroll(span).vectorize(lane)
    nest, lane = deal(nest, column, 16)
    nest = nest.bind([row, lane], "thread").unroll(column)

    result, launch, traffic = run(nest, x)
    assert_is_softmax(result, x)
    assert launch.threads == 128
    assert "store_words<4>" in nest.cuda()
    assert max(traffic.read_sectors, traffic.written_sectors) * 32 < 1.1 * x.nbytes


def test_one_block_reads_whole_channels_as_columns_and_then_folds_them_a_warp_each():
    def statistics(x):
        return x.mean(axis=(0, 2)), x.var(axis=(0, 2))

    x = (1000 + np.random.default_rng(0).normal(size=(23, 16, 49))).astype(np.float32)
    nest = fuser.jit(statistics, device="emulator").loops(x)
    image, block, pixel = nest.loops_of("deviations")
    nest = nest.share(block, *nest.loops_of("out0"), *nest.loops_of("out1"))
    nest, channel = deal(nest, block, 4)
    nest, batch, row = deal(nest, image, 2, 5)
    nest = nest.reorder(block, image, batch, row, channel, pixel).bind(block, "blockIdx.x")
    nest = nest.rfactor("deviations", keep=[row, pixel], memory="shared", fresh=[channel, row, pixel])
    nest, lane = deal(nest.merge(channel, pixel), channel, 4)
    nest = nest.bind([row, channel], "thread").unroll(batch).vectorize(lane)
    _, parts, warp, rest = nest.loops_of("deviations")
    nest, thread = deal(nest.merge(parts, rest), parts, 32)
    nest = nest.bind([warp, thread], "thread")

    (mean, variance), launch, traffic = run(nest, x)
    np.testing.assert_allclose(mean, statistics(x.astype(np.float64))[0], rtol=1e-6)
    np.testing.assert_allclose(variance, statistics(x.astype(np.float64))[1], rtol=1e-3)
    assert (launch.blocks, launch.threads) == (4, 256)  # 5 × 49, and then 4 × 32
    assert "load_words<4>" in nest.cuda()
    assert traffic.read_sectors * 32 < 1.15 * x.nbytes
