"""A worker process for a runtime or an optimiser.

usage: runner_worker.py NAME|FILE.py [KEY=VALUE...] THREADS

conformance/subjects/workers/message.hpp has the protocol. The greeting ends with "runner" or
"optimiser". A request is a verb, the passes to leave out, and then:

    run, sweep  a model and calls. Gives the last call's outputs. Sweeps share a prepared model.
    rewrite     a model. Gives the rewritten one, or nothing if it is unchanged.
    passes      nothing. Gives their names.
    switch_off  nothing. Gives the Python that leaves those passes out.
    script      a model, calls, the texts of repro_script.Finding, and the bounds. Gives the files.

A model is "model" and the bytes of an ONNX file, or "path" and where one is. Calls are the number
of inputs of each, and then all those tensors. Text and files are given as tensors of bytes.
"""

import sys
from pathlib import Path

import peer_telemetry
from runner_options import OptionError
from worker_channel import Channel


def summary(error: BaseException) -> str:
    cause = error.__cause__
    text = f"{error}: {cause}" if cause and str(cause) not in str(error) else str(error)
    return " ".join(text.split())[:600]


def is_refusal(error: Exception) -> bool:
    """Besides Python's own, these are what ONNX Runtime and ONNX's test runner raise."""
    names = {kind.__name__ for kind in type(error).__mro__}
    return bool(names & {"NotImplementedError", "NotImplemented", "SkipTest"})


def why_unavailable(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name:
        from runner_packages import install_command

        package = error.name.partition(".")[0]
        command = install_command(package)
        return f"the Python package {package} is missing; install it with `{command}`"
    if isinstance(error, OptionError):
        return str(error)
    return f"{type(error).__name__}: {summary(error)}"


def main() -> None:
    peer_telemetry.disable()
    channel = Channel()
    name, *options, threads = sys.argv[1:]
    try:
        from runner_requests import Runner  # Which needs onnx.

        runner = Runner(name, dict(option.split("=", 1) for option in options), int(threads))
    except Exception as error:
        return channel.send("unavailable", why_unavailable(error))
    kind = "optimiser" if runner.is_optimiser else "runner"
    channel.send("ready", Path(name).stem, runner.version, runner.device, kind)
    while request := channel.receive():
        try:
            reply: list[str | bytes] = ["ran", *runner.answer(request)]
        except Exception as error:
            reply = ["error", "", f"raised {type(error).__name__}: {summary(error)}"]
            if is_refusal(error):
                reply = ["declined", "", summary(error) or "it is not implemented"]
        channel.send(*reply)


if __name__ == "__main__":
    main()
