// A region as it would be without its narrow types and quantisers: the same arithmetic in f32.
// Experiments on it are exact, so a small fault does not drown in honest noise.
#pragma once

#include "conformance/conversion/causes/part.hpp"
#include "conformance/conversion/causes/storage.hpp"

namespace samewise::conformance::conversion::causes {

// A place where the region rounds a tensor that varies.
struct Rounding {
  std::string tensor;  // In the plain form.
  std::string node;
  sw_dtype dtype;
  // For a quantiser. A dynamic one has no scale.
  double scale = 0;
  double zero_point = 0;
};

// Integers that are read with another scale or zero point than they were made with.
struct Misreading {
  Rounding made;
  Rounding read;
};

struct PlainForm {
  Part part;                                    // Its weights have the values that are stored.
  std::map<std::string, Storage> storage = {};  // For each weight.
  std::vector<Rounding> narrow_results = {};
  std::vector<Rounding> quantisers = {};     // An Identity stands for each.
  std::vector<Misreading> misreadings = {};  // Arithmetic stands for each.

  bool is_lossy() const;
};

// `region` has the file's own nodes and types, and `inputs` are its inputs as real numbers. With
// `mends_misreadings`, integers are read as they were made. Throws if it has no plain form.
PlainForm plain_form(const Part& region, const TensorsByName& inputs,
                     const std::map<std::string, Match>& matches, bool mends_misreadings = false);

// A quantiser whose range ends where one of the original's Relu or Clip nodes does is that node
// too.
void restore_absorbed_clips(PlainForm& converted, const Part& original);

// What the quantiser can hold. A dynamic one takes that from the values.
Range range_of(const Rounding& quantiser, const Numbers& values = {});

}  // namespace samewise::conformance::conversion::causes
