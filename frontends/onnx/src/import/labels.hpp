// The strings and maps of classical models, as numbers that a graph can hold.
#pragma once

#include <samewise/onnx/definition.hpp>

namespace samewise::onnx {

// Each string becomes its index in the sorted list of all that the model has: those of tensors, of
// attributes whose name ends in "_string" or "_strings", and LabelEncoder's default "_Unused". Each
// ZipMap becomes a matrix whose columns are in the order of their keys. The ports say so.
//
// The model stays as it is if it has no node of ai.onnx.ml, or does more with a string than to
// move, compare or look it up.
Definition with_labels_as_numbers(Definition definition);

// The elements of a weight whose foreign type is "STRING". In proto/read.cpp.
Names strings_of(const Weight& weight);

}  // namespace samewise::onnx
