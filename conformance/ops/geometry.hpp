// The sizes of a convolution or a pool, apart from the order of its axes.
#pragma once

#include "conformance/cases/case.hpp"
#include "conformance/cases/random.hpp"

namespace samewise::conformance {

// The shape that `layout` gives to sizes that are listed in the order `leading`, D, H, W.
inline Shape shape_in_layout(const std::string& layout, const char* leading, int64_t outer,
                             int64_t channels, const Ints& spatial) {
  Shape shape;
  for (const char letter : layout) {
    const size_t from_end = std::string_view("WHD").find(letter);
    shape.push_back(letter == leading[0]   ? outer
                    : letter == leading[1] ? channels
                                           : spatial[spatial.size() - 1 - from_end]);
  }
  return shape;
}

struct Geometry {
  std::string name;
  int64_t batch;
  int64_t channels;
  int64_t filters;  // Pools ignore this, `groups`, `flip` and `kernel_layout`.
  Ints input;
  Ints taps;
  // An empty list is the plain value on each axis, and an empty layout is channels first.
  Ints strides = {};
  Ints pad_low = {};
  Ints pad_high = {};
  Ints dilations = {};
  int64_t groups = 1;
  bool flip = false;
  std::string layout = {};
  std::string kernel_layout = {};

  Geometry completed() const {
    Geometry g = *this;
    const size_t rank = input.size();
    g.strides.resize(rank, 1);
    g.dilations.resize(rank, 1);
    g.pad_low.resize(rank, 0);
    g.pad_high.resize(rank, 0);
    if (layout.empty()) g.layout = "NC" + std::string("DHW").substr(3 - rank);
    if (kernel_layout.empty()) g.kernel_layout = "OI" + std::string("DHW").substr(3 - rank);
    return g;
  }

  // The rest is for a completed geometry.
  Attributes window_attributes() const {
    return {{"strides", strides},
            {"dilations", dilations},
            {"pad_low", pad_low},
            {"pad_high", pad_high}};
  }

  Ints output() const {
    Ints sizes;
    for (size_t i = 0; i < input.size(); ++i) {
      const int64_t room = input[i] + pad_low[i] + pad_high[i] - (taps[i] - 1) * dilations[i] - 1;
      sizes.push_back(room < 0 ? 0 : room / strides[i] + 1);
    }
    return sizes;
  }

  static Geometry drawn(Random& random) {
    const int64_t rank = random.pick(Ints{1, 2, 2, 2, 3});
    const int64_t groups = random.pick(Ints{1, 1, 1, 2, 3, 16});
    const int64_t most = groups == 1 ? 20 : groups < 16 ? 5 : 2;
    Geometry g{"",
               random.between(1, 3),
               groups * random.between(1, most),
               groups * random.between(1, most),
               {},
               {}};
    g.groups = groups;
    g.flip = random.one_in(4);
    for (int64_t axis = 0; axis < rank; ++axis) {
      g.taps.push_back(random.between(1, rank == 3 ? 3 : 4));
      g.dilations.push_back(random.pick(Ints{1, 1, 2}));
      g.strides.push_back(random.pick(Ints{1, 1, 2, 3}));
      g.input.push_back(g.taps.back() * g.dilations.back() + random.between(0, 24 / rank / rank));
      g.pad_low.push_back(random.between(0, g.taps.back() - 1));
      g.pad_high.push_back(random.between(0, g.taps.back() - 1));
    }
    if (random.one_in(3)) {
      const std::string spatial = std::string("DHW").substr(3 - rank);
      g.layout = "N" + spatial + "C";
      g.kernel_layout = random.one_in(2) ? spatial + "IO" : "O" + spatial + "I";
    }
    return g.completed();
  }
};

}  // namespace samewise::conformance
