"""Compile the kernels. All else about the package is in pyproject.toml."""

import json
import os
import runpy
import shutil
import tempfile
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

kernels = runpy.run_path("indexer/kernels.py")  # Importing its package would need them compiled.
KERNELS, RECORD, CHECKSUMS = kernels["KERNELS"], kernels["RECORD"], kernels["checksums"]()
STALE, SUFFIX = kernels["stale_files"](), EXTENSION_SUFFIXES[0]

DIRECTIVES = {
    "language_level": 3,
    "infer_types": True,
    "cdivision": True,
    "initializedcheck": False,
}
# Nothing here names a processor, so a wheel or a container image can be moved. With no fused
# multiplications, every processor gives the same scores.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]


class BuildKernels(build_ext):
    """It also puts them beside their sources, since a checkout's folders shadow installed ones."""

    def build_extensions(self) -> None:
        if STALE:
            self._check_compiler()
        self.parallel = os.cpu_count()
        super().build_extensions()

    def build_extension(self, extension: Extension) -> None:
        if STALE:
            extension.extra_compile_args = [] if self.compiler.compiler_type == "msvc" else FLAGS
            super().build_extension(extension)
            return
        # pip builds in a new environment each time, where the times of files say nothing.
        built = Path(self.get_ext_fullpath(extension.name))
        built.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(extension.name.replace(".", "/") + SUFFIX, built)

    def run(self) -> None:
        self.inplace = True
        for package in ("indexer", "retriever"):
            for old in Path(package).rglob(f"*{SUFFIX}"):
                if old.as_posix().partition(".")[0] not in KERNELS:
                    old.unlink()  # It would be imported in place of a file that is no kernel now.
        super().run()
        for folder in (".", self.build_lib):
            Path(folder, RECORD).write_text(json.dumps(CHECKSUMS))

    def _check_compiler(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text("#include <Python.h>\n")
            try:
                self.compiler.compile([str(source)], output_dir=folder)
            except (BaseError, CCompilerError):
                raise SystemExit(
                    "Installing hdilr from source needs a C compiler and Python's headers. On "
                    "Debian or Ubuntu, run `apt install gcc python3-dev`; on macOS, run "
                    "`xcode-select --install`. Or install a wheel that `make wheel` has built."
                ) from None


extensions = [
    Extension(
        kernel.replace("/", "."),
        [f"{kernel}.py"],
        include_dirs=[numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
    )
    for kernel in KERNELS
]
if STALE:
    for name in set(STALE) & set(CHECKSUMS):
        Path(name).touch()  # Cython goes by the times, which a copy of a file may have kept.
    extensions = cythonize(extensions, build_dir="build", compiler_directives=DIRECTIVES)
setup(ext_modules=extensions, cmdclass={"build_ext": BuildKernels})
