"""Builds kernels and the checker with g++."""

import hashlib
import platform
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from fuser.cuda import prelude
from fuser.cuda.kernel import Kernel
from fuser.emulator.launches import argument_sizes, entries
from fuser.errors import CompileError, DeviceError
from fuser.folders import cache_folder

_HERE = Path(__file__).parent
_COMMON = ("-std=c++17", "-pipe", "-fPIC", "-fvisibility=hidden", "-fno-exceptions", "-fno-rtti", "-fno-plt")
_EXACT = ("-ffp-contract=off", "-fno-strict-aliasing", "-fsigned-char")
_CHECKER = (*_COMMON, *_EXACT, "-O2", "-fno-semantic-interposition", "-shared")
_KERNEL = (
    *_COMMON,
    *_EXACT,
    *("-O0", "-w", "-nostdinc", "-fno-builtin", "-fno-gnu-unique", "-fmax-errors=3"),
    *("-fno-stack-protector", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-fstack-usage"),
    # Only the instrumentation is used. The checker stands in for the sanitizers' libraries.
    "-fsanitize=thread,bounds-strict,signed-integer-overflow,integer-divide-by-zero,unreachable",
    "-fno-sanitize-recover=bounds-strict,signed-integer-overflow,integer-divide-by-zero",
    "--param=tsan-instrument-func-entry-exit=0",
)


def compile_kernel(kernel: Kernel) -> bytes:
    """A shared object, for `load` in any process of this machine."""
    with TemporaryDirectory(prefix="fuser-") as name:
        folder = Path(name)
        text = _prelude() + kernel.source + _callers(kernel)
        _call("g++", *_KERNEL, "-x", "c++", "-c", "-", "-o", folder / "kernel.o", text=text)
        # Nothing recurses, so a thread needs at most the sum of all frames.
        frames = sum(int(line.split("\t")[-2]) for line in (folder / "kernel.su").read_text("utf-8").splitlines())
        symbol = f"--defsym=fuser_frame_bytes={frames + 1}"
        _call(
            "ld", "-shared", "-s", "-znoexecstack", symbol, folder / "kernel.o", checker(), "-o", folder / "kernel.so"
        )
        return (folder / "kernel.so").read_bytes()


def checker() -> Path:
    """The checker's library, built at the first need. Kernels refer to it by its name, a digest of its source."""
    path = _checker_path()
    if not path.exists():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=path.parent) as name:
                draft = Path(name) / path.name
                _call("g++", *_CHECKER, _HERE / "checker" / "checker.cpp", f"-Wl,-soname,{path.name}", "-o", draft)
                draft.replace(path)
        except OSError as error:
            raise DeviceError(f"cannot write to {path.parent} ({error.strerror}); set FUSER_CACHE_DIR") from error
    return path


@cache
def _checker_path() -> Path:
    digest = hashlib.sha256(repr((_CHECKER, platform.machine(), platform.libc_ver())).encode())
    for source in sorted((_HERE / "checker").iterdir()):
        digest.update(source.read_bytes())
    return cache_folder() / "emulator" / f"checker-{digest.hexdigest()[:16]}.so"


@cache
def _prelude() -> str:
    twin, library, loops = ((_HERE / name).read_text("utf-8") for name in ("cpu.cuh", "library.cuh", "loops.cuh"))
    return '#line 1 "prelude"\n' + prelude.read("types.cuh") + twin + library + prelude.portable() + loops


def _callers(kernel: Kernel) -> str:
    sizes = argument_sizes(kernel)
    call = f"fuser_Caller<{', '.join(map(str, sizes))}>::call<{', '.join(map(str, range(len(sizes))))}>"
    return "".join(
        f"\nfuser_ENTRY({name})(const u64* fuser_slots) {{ {call}({name}, fuser_slots); }}"
        for name in entries(kernel.source)
    )


def _call(program: str, *arguments: str | Path, text: str = "") -> None:
    try:
        done = subprocess.run(
            [program, *arguments], input=text, capture_output=True, encoding="utf-8", errors="replace"
        )
    except FileNotFoundError:
        raise DeviceError(
            f"the emulator needs g++ 11 or later with binutils, but {program} is not on the PATH; "
            "install it with `apt install g++` or `dnf install gcc-c++`"
        ) from None
    if done.returncode:
        raise CompileError(f"{program} failed:\n{done.stderr.strip()}")
