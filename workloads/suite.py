"""The shapes that workloads are run on."""

from dataclasses import replace

from fuser.graph.nodes import Shape
from workloads.case import Case
from workloads.registry import WORKLOADS


def _case(label: str, shape: Shape, dtype: str, hard: bool = False) -> Case:
    return replace(WORKLOADS[label].case(shape, dtype), hard=hard)


def _family(family: str, *cases: Case) -> list[Case]:
    """The family of a case can depend on its shape: a sum over axis 1 is inner only in two dimensions."""
    return [replace(case, family=family) for case in cases]


SUITE: tuple[Case, ...] = (
    *_family(
        "pointwise",
        _case("bias_gelu", (8192, 16384), "bfloat16"),
        _case("silu_mul", (8192, 14336), "bfloat16"),
        _case("scale_bias_relu", (16383, 4099), "bfloat16"),
        _case("scale_bias_relu", (256, 1024, 14, 14), "bfloat16"),
        _case("rope", (4, 32, 4096, 128), "bfloat16"),
        _case("pad_mul", (8189, 8189), "float32"),
        _case("stencil", (8192, 8192), "float32"),
    ),
    *_family(
        "inner",
        _case("total-ax1", (16384, 8192), "float32"),
        _case("total-ax1", (16, 8388608), "bfloat16"),
        _case("total-ax1", (8388608, 7), "float32"),
        _case("total-ax1", (2097152, 49), "bfloat16"),
        _case("total-all", (100000007,), "float32"),
        _case("argmax-ax1", (4096, 50257), "bfloat16", hard=True),
        _case("mean_var-ax1", (16384, 8192), "bfloat16"),
        _case("exp_max_min", (8192, 8192), "float32"),
        _case("distance", (16777216, 3), "float32"),
    ),
    *_family(
        "outer",
        _case("total-ax0", (16384, 8192), "float32"),
        _case("total-ax0", (4194304, 24), "float32"),
        _case("total-ax0", (131072, 1023), "bfloat16"),
        _case("total-ax0", (16, 8388608), "bfloat16"),
        _case("total-ax1", (256, 1000, 333), "float32"),
        _case("argmax-ax0", (65536, 1000), "float32"),
        _case("mean_var-ax023", (256, 2048, 7, 7), "bfloat16", hard=True),
        _case("mean_var-ax012", (256, 56, 56, 64), "bfloat16", hard=True),
        _case("relu_bwd_bias", (16384, 4096), "bfloat16"),
    ),
    *_family(
        "norm",
        _case("softmax-ax1", (65536, 1024), "bfloat16"),
        _case("softmax-ax1", (8192, 8192), "float32"),
        _case("softmax-ax1", (4096, 50257), "bfloat16", hard=True),
        _case("softmax-ax1", (2048, 131072), "bfloat16", hard=True),
        _case("softmax-ax1", (1024, 262144), "float32", hard=True),
        _case("softmax-ax3", (256, 12, 197, 197), "bfloat16", hard=True),
        _case("softmax-ax1", (16, 21, 512, 512), "float32"),
        _case("softmax-ax0", (4096, 16384), "float32", hard=True),
        _case("softmax_bwd", (4096, 32768), "bfloat16"),
        _case("logsumexp", (4096, 128256), "bfloat16", hard=True),
        _case("layer_norm", (65536, 768), "bfloat16"),
        _case("layer_norm", (8192, 12288), "bfloat16"),
        _case("rms_norm", (4096, 65536), "bfloat16"),
        _case("add_rms_norm", (16384, 5120), "bfloat16"),
        _case("feature_norm-ax023", (128, 256, 28, 28), "bfloat16", hard=True),
        _case("feature_norm-ax012", (128, 28, 28, 256), "bfloat16", hard=True),
        _case("feature_norm-ax23", (32, 32, 10, 4096), "bfloat16", hard=True),
    ),
    *_family(
        "backward",
        _case("layer_norm_bwd", (65536, 768), "bfloat16"),
        _case("layer_norm_bwd", (16384, 4096), "bfloat16"),
        _case("layer_norm_bwd", (4096, 12288), "float32", hard=True),
        _case("rms_norm_bwd", (8192, 8192), "bfloat16", hard=True),
        _case("rms_norm_bwd", (2048, 18432), "bfloat16", hard=True),
    ),
    *_family(
        "transpose",
        _case("permute-ax10", (8192, 8192), "float32"),
        _case("permute-ax10", (8191, 8193), "bfloat16"),
        _case("permute-ax10", (16384, 16384), "uint8"),
        _case("permute-ax34201", (2, 7, 102400, 4, 5), "float32"),
        _case("permute-ax0231", (256, 3, 224, 224), "float32"),
        _case("permute-ax0231", (256, 1024, 14, 14), "bfloat16"),
        _case("permute-ax10", (8388608, 5), "float32"),
        _case("permute-ax531402", (15, 17, 19, 21, 23, 25), "float32"),
        _case("permute-ax014253", (32, 64, 2, 2, 96, 96), "bfloat16"),
        _case("permute-ax0213", (16, 2048, 32, 64), "bfloat16"),
        _case("add_transposed", (8192, 8192), "bfloat16"),
        _case("image_to_planes", (256, 384, 384, 3), "uint8"),
    ),
    *_family(
        "small",
        _case("rms_norm", (16, 4096), "bfloat16"),
        _case("layer_norm", (512, 1024), "bfloat16"),
        _case("softmax-ax1", (16, 128256), "float32", hard=True),
        _case("total-ax0", (2048, 768), "float32", hard=True),
        _case("argmax-ax1", (1, 151936), "float32", hard=True),
    ),
)
"""The 64 cases that the speed goals are stated on."""

EXTRA: tuple[Case, ...] = (
    _case("cumsum-ax1", (8192, 8192), "float32"),
    _case("cumsum-ax0", (4096, 16384), "float32"),
    _case("cumsum-all", (67108864,), "float32"),
    _case("embedding", (128256, 4096), "bfloat16"),
    _case("concatenate", (16384, 2048), "bfloat16"),
    _case("pad_reflect", (192, 512, 512), "float32"),
    _case("adam_step", (4096, 4096), "float32"),
    _case("dropout", (8192, 8192), "bfloat16"),
)
"""A large case for each workload that the suite lacks."""

SMALL: tuple[Case, ...] = tuple(workload.case() for workload in WORKLOADS.values())
"""One case of each workload, for the emulator."""
