// Making the nodes of a file fit to be traced.
#pragma once

#include "proto/proto.hpp"

namespace samewise::onnx {

// An unnamed node is called after its op and its place in the file, as "Conv_3". A name that an
// earlier node has gets that place too.
void name_uniquely(std::vector<Node>& nodes);

// Puts each node after those that it reads from, and keeps a valid order as it is. Throws for a
// cycle, and for a tensor that nothing or more than one thing defines.
void sort_nodes(Definition& definition);

}  // namespace samewise::onnx
