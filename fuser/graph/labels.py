"""What to call a stage's result, in CUDA text and in the reasons for cuts."""

from fuser.graph.nodes import Input
from fuser.graph.stages import Stage
from fuser.ir.expr import Load, Op
from fuser.ir.reducers import Reducer

_NOUNS = {"add": "sum", "multiply": "product", "maximum": "max", "minimum": "min"}
_PAIRS = {"moments": "mean and variance", "max_exp_sum": "max and sum of exponentials"}
_MOST_NAMED = 3


def noun(reducer: Reducer) -> str:
    return _NOUNS.get(reducer.name, reducer.name)


def label(stage: Stage) -> str:
    """Such as `the sum along axis 1 of x (float32[64])`."""
    tensor = stage.tensors[-1]
    if stage.operands:
        what = "the matrix product"
    elif stage.reducer:
        fold = _PAIRS.get(stage.reducer.name.replace("rough_", ""), noun(stage.reducer))
        axes = f"axis {stage.over[0]}" if len(stage.over) == 1 else f"axes {stage.over}"
        what = f"the {'running ' * stage.running}{fold} along {axes}{_origin(stage)}"
    else:
        value = stage.values[0]
        while type(value) is Op and value.name == "cast":
            value = value.args[0]
        what = f"the result of {value.name}" if type(value) is Op else "a copy" if type(value) is Load else "a constant"
        what = tensor.name or what + _origin(stage)
    return f"{what} ({tensor.dtype.name}{list(tensor.shape)})"


def _origin(stage: Stage) -> str:
    names = list(dict.fromkeys(source.name for source in stage.sources if isinstance(source, Input)))
    listed = ", ".join(names[:_MOST_NAMED]) + ", …" * (len(names) > _MOST_NAMED)
    return f" {'of' if type(stage.values[0]) is Load else 'from'} {listed}" if names else ""
