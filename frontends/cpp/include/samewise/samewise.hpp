// The C++ frontend. It is all inline, over <samewise/samewise.h>.
//
// Objects are shared handles: a copy is cheap, and names the same thing. Types and enumerated
// attributes are the C constants, such as SW_F32 and SW_ROUND_HALF_TO_EVEN.
#pragma once

#include <samewise/cpp/array.hpp>
#include <samewise/cpp/context.hpp>
#include <samewise/cpp/control.hpp>
#include <samewise/cpp/error.hpp>
#include <samewise/cpp/executable.hpp>
#include <samewise/cpp/function.hpp>
#include <samewise/cpp/grad.hpp>
#include <samewise/cpp/graph.hpp>
#include <samewise/cpp/tensor.hpp>
