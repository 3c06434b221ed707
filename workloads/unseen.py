"""Cases that no scheduler was designed on.

The programs follow the suite's mix of families. Their sizes, dtypes, storage and permutations were drawn once, by a
seeded generator: 60 to 400 MB moved, but for three small cases. Do not edit a case because it is slow.
"""

from dataclasses import replace

from fuser.graph.nodes import Shape
from fuser.ir.dtypes import BY_NAME
from workloads import variants
from workloads.case import Case
from workloads.inputs import Storage, alternate, cropped, fortran, shifted
from workloads.registry import WORKLOADS
from workloads.transposes import permutation

_PERMUTATIONS = (
    permutation((37, 3, 44), (2, 1, 0)),
    permutation((131, 5, 8), (1, 0, 2)),
    permutation((37, 4, 6, 10), (1, 3, 2, 0)),
    permutation((3, 4, 5, 7, 11), (3, 1, 0, 2, 4)),
)
_BY_LABEL = WORKLOADS | {workload.label: workload for workload in (*variants.WORKLOADS, *_PERMUTATIONS)}


def _case(label: str, shape: Shape, dtype: str, storage: Storage | None = None) -> Case:
    """Its small shape keeps the dtype and the storage."""
    return replace(_BY_LABEL[label], dtype=BY_NAME[dtype], storage=storage).case(shape)


_SMALL = (
    _case("add_rms_norm", (256, 3219), "bfloat16"),
    _case("logsumexp", (384, 7832), "float16", alternate),
    _case("total-ax0", (1376, 253), "float32"),
)

UNSEEN: tuple[Case, ...] = (
    _case("swiglu", (45859, 2346), "bfloat16"),
    _case("leaky_residual", (6361, 1320), "float64"),
    _case("box_blur", (6871, 6144), "float32"),
    _case("laplacian", (3192, 160, 176), "float16", shifted),
    _case("bias_gelu", (115565, 512), "float16"),
    _case("minimum-ax1", (20480, 5120), "bfloat16"),
    _case("product", (10834819, 5), "float32", fortran),
    _case("any_outlier", (39839, 3264), "bfloat16"),
    _case("squared_error", (451205, 215), "float16", fortran),
    _case("row_dot", (21632, 7031), "float16"),
    _case("mean_var-ax1", (1572864, 47), "float32"),
    _case("argmin-ax0", (759752, 64), "float64"),
    _case("bias_grad-ax023", (208, 448, 32, 32), "bfloat16"),
    _case("bias_grad-ax01", (80, 2048, 424), "bfloat16"),
    _case("value_range", (5242880, 8), "float64"),
    _case("weighted_rows", (8442312, 16), "float16", alternate),
    _case("softmax_by_log", (32243, 352), "float64"),
    _case("softmax_by_reciprocal", (688, 24639), "float64"),
    _case("masked_softmax", (29, 12, 307, 307), "bfloat16", shifted),
    _case("log_softmax-ax1", (603, 23561), "float32"),
    _case("l2_normalize-ax1", (247744, 320), "bfloat16"),
    _case("l2_normalize-ax0", (5120, 2560), "float64"),
    _case("group_norm", (3584, 44, 13, 13), "float32", cropped),
    _case("cross_entropy", (13696, 5120), "float32"),
    _case("absmax_scale", (57344, 664), "float32"),
    _case("layer_norm", (28672, 1024), "float16"),
    _case("log_softmax_bwd", (768, 10463), "float64", cropped),
    _case("scale_shift_bwd", (49269, 1259), "bfloat16"),
    _case("batch_norm_bwd", (1213, 324, 8, 8), "float16"),
    _case("rms_norm_bwd", (6497, 2616), "float32"),
    _case("split_heads", (16, 2785, 20, 64), "float16"),
    _case("add_transposed", (1607, 9167), "float32", shifted),
    _case("permute-ax10", (81920, 749), "bfloat16", cropped),
    _case("permute-ax210", (649, 64, 1463), "float16"),
    _case("permute-ax102", (1085747, 5, 8), "float32"),
    _case("permute-ax1320", (20696, 4, 32, 16), "float16"),
    _case("permute-ax31024", (64, 8, 40, 27, 41), "bfloat16"),
    *(replace(case, family="small") for case in _SMALL),
)
