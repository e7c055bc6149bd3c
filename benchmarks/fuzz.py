"""Fuzz one of our parsers with atheris, or all in turn.

    pip install atheris ".[test]"
    python benchmarks/fuzz.py --seconds 60 [PARSER ...]

An input that raises anything but a refusal is written to the folder `findings`, once for each place
that raises. libFuzzer adds any that crashes, takes over 10 s, or allocates over 2 GB at once.
"""

import argparse
import contextlib
import logging
import subprocess
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
with atheris.instrument_imports(include=["tiltyard"]):
    from support import parsers


def fuzz(name: str, seconds: int, findings: Path) -> None:
    def one(data: bytes) -> None:
        if not isinstance(error := parsers.raised(name, data), parsers.Refusal | None):
            *_, place = (f for f in traceback.extract_tb(error.__traceback__) if _ours(f.filename))
            path = findings / f"{name}-{type(error).__name__}-{place.name}-{place.lineno}"
            if not path.exists():
                path.write_bytes(data)

    logging.disable()
    warnings.simplefilter("error", RuntimeWarning)
    Path("corpus").mkdir()
    Path("corpus/sample").write_bytes(parsers.samples()[name])
    options = [f"-max_total_time={seconds}", "-timeout=10", "-malloc_limit_mb=2048", "-seed=1"]
    atheris.Setup([sys.argv[0], *options, f"-artifact_prefix={findings / name}-", "corpus"], one)
    atheris.Fuzz()


def _ours(filename: str) -> bool:
    return bool({"tiltyard", "support"} & set(Path(filename).parts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parsers", nargs="*", default=list(parsers.PARSERS))
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--findings", type=lambda text: Path(text).resolve(), default="findings")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    args.findings.mkdir(exist_ok=True)
    if args.here:  # libFuzzer ends its process
        fuzz(args.parsers[0], args.seconds, args.findings)
    for name in args.parsers:
        line = [sys.executable, Path(__file__).resolve(), name, "--here"]
        line += [f"--seconds={args.seconds}", f"--findings={args.findings}"]
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            said = subprocess.run(line, capture_output=True, text=True, errors="replace").stderr
        found = sorted(path.name for path in args.findings.glob(f"{name}-*"))
        print(f"{name}: {said.splitlines()[-1]} Findings: {found}", flush=True)


if __name__ == "__main__":
    main()
