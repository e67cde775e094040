// Sorting and naming the nodes of a file, before they are traced.
#pragma once

#include <samewise/onnx/definition.hpp>

namespace samewise::onnx {

// Puts each node after those that it reads from, and keeps a valid order as it is. Throws for a
// cycle, and for a tensor that nothing or more than one thing defines. Subgraphs are done too.
//
// An unnamed node is called after its op and its place in the file, as "Conv_3", or in a subgraph
// as "loop/body/Conv_3". A name that an earlier node has gets that place too.
Definition in_order(Definition definition);

}  // namespace samewise::onnx
