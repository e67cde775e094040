#pragma once

#include <boost/container/small_vector.hpp>

namespace samewise::core {

// Holds its first elements in place, so they move with it. A decoder builds and compiles a graph
// for each token, and with std::vector most of that time goes into malloc and free.
template <class T, size_t InPlace>
using SmallVector = boost::container::small_vector<T, InPlace>;

}  // namespace samewise::core
