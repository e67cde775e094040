"""C++ and Python have the same functions, which build the same graphs and refuse the same calls."""

import inspect
import re
import subprocess

import numpy as np
import pytest
import samewise as sw
from samewise import _functions, _native

ROWS = [line.split("\t") for line in subprocess.getoutput("array_cases").splitlines()]
CASES = [row for row in ROWS if row[1] != "input"]


def array_from(text):
    name, shape, *numbers = text.split()
    sizes = [] if shape == "scalar" else list(map(int, shape.split("x")))
    return np.array(numbers, float).astype(_native.numpy_type(name)).reshape(sizes)


INPUTS = {row[0]: array_from(row[2]) for row in ROWS if row[1] == "input"}


def called_by_position(function):
    """C++ has no keywords, and a list where Python spreads one."""
    parameters = inspect.signature(function).parameters.values()

    def call(*given):
        args, kwargs = [], {}
        for parameter, argument in zip(parameters, given, strict=False):
            if parameter.kind is parameter.KEYWORD_ONLY:
                kwargs[parameter.name] = argument
            else:
                args += argument if parameter.kind is parameter.VAR_POSITIONAL else [argument]
        return function(*args, **kwargs)

    return call


def in_python(call):
    for old, new in ("{", "["), ("}", "]"), ("true", "True"), ("false", "False"), ("(g, ", "("):
        call = call.replace(old, new)
    call = re.sub(r"SW_[A-Z]+_(\w+)", lambda choice: repr(choice[1].lower()), call)
    call = re.sub(r"SW_(\w+)", lambda name: f"numpy_type({name[1].lower()!r})", call)
    names = {name: called_by_position(getattr(sw, name)) for name in _functions.__all__}
    names["numpy_type"] = _native.numpy_type
    return sw.function(lambda inputs: eval(call, names | inputs), backends="reference", threads=1)


def test_each_function_is_in_both_languages_and_has_a_case():
    called = {re.match(r"\w*", row[0])[0] for row in CASES if row[1] != "error"}
    # An op's own function is generated for both languages from its record.
    assert set(_functions.__all__) - set(sw.ops()) - called == set()
    assert set(_functions.__all__) <= set(sw.__all__)
    assert all(getattr(sw, name).__doc__.strip() for name in _functions.__all__)


def test_each_op_has_a_function():
    plain = {name for name, op in sw.ops().items() if "control" not in op.traits} - {"constant"}
    assert plain - {name.removeprefix("bitwise_") for name in _functions.__all__} == set()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_a_call_gives_what_it_gives_in_cpp(case):
    call, ops, *results = case
    function = in_python(call)
    if ops == "error":
        with pytest.raises(sw.InvalidArgumentError) as raised:
            function(INPUTS)
        # Python names a node after its line.
        assert re.sub(r' "<string>:1"| "test_\S+"', "", str(raised.value)).startswith(results[0])
        return
    # C++ may evaluate arguments in any order.
    assert sorted(place.op for place in function.explain(INPUTS)) == sorted(ops.split())
    given = function(INPUTS)
    arrays = given if isinstance(given, tuple | list) else [given]
    for actual, text in zip(arrays, results, strict=True):
        expected = array_from(text)
        assert actual.dtype == expected.dtype
        np.testing.assert_array_equal(actual.astype(float), expected.astype(float), strict=True)
