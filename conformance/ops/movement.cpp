// The ops that move elements.
#include <numeric>

#include "conformance/cases/op_cases.hpp"
#include "conformance/ops/onnx_open.hpp"

namespace samewise::conformance {
namespace {

// The first spec runs in every type at quick; the others in f32, or in every type at full.
void add_specs(const OpCases& cases, const std::vector<NodeSpec>& specs) {
  cases.add(specs[0], data::special());
  for (const NodeSpec& spec : specs) {
    const bool is_byte_copy = cases.dtype == SW_U8 && spec.name == "large";
    cases.add(spec, data::random(), cases.is_f32 || is_byte_copy);
  }
  if (cases.is_f32 || cases.dtype == SW_I16) {
    cases.add_each_storage(specs[0], data::random(), cases.is_f32);
  }
}

Shape drawn_shape(Random& random) {
  Shape shape(random.between(1, 5));
  for (int64_t& size : shape) size = random.between(1, shape.size() < 3 ? 40 : 6);
  return shape;
}

NodeSpec shaped(const char* name, const Shape& from, const Shape& to) {
  return {name, {{from}}, {{"shape", to}}};
}

void add_reshapes(const OpCases& cases) {
  add_specs(cases, {shaped("merge", {2, 3, 19}, {6, 19}), shaped("split", {4, 15}, {2, 2, 3, 5}),
                    shaped("scalar", {1, 1}, {}), shaped("empty", {0, 3}, {3, 0}),
                    shaped("large", {301, 257}, {257, 301})});
}

void add_broadcast_cases(const OpCases& cases) {
  add_specs(cases, {shaped("middle", {3, 1, 19}, {2, 3, 4, 19}), shaped("scalar", {}, {3, 67}),
                    shaped("column", {5, 1}, {5, 35}), shaped("square", {6}, {6, 6}),
                    shaped("same", {3, 4}, {3, 4}), shaped("empty", {1, 3}, {0, 3}),
                    shaped("large", {257}, {301, 257})});
}

void add_transposes(const OpCases& cases) {
  const auto transposed = [](const char* name, const Shape& shape, const Ints& permutation) {
    return NodeSpec{name, {{shape}}, {{"permutation", permutation}}};
  };
  add_specs(cases,
            {transposed("rotate", {3, 5, 19}, {2, 0, 1}), transposed("matrix", {35, 67}, {1, 0}),
             transposed("cube", {4, 4, 4}, {1, 2, 0}), transposed("same", {3, 4}, {0, 1}),
             transposed("channels_last", {2, 19, 3, 5}, {0, 2, 3, 1}),
             transposed("heads", {2, 5, 3, 8}, {0, 2, 1, 3}), transposed("scalar", {}, {}),
             transposed("rank_7", {2, 3, 1, 2, 2, 3, 2}, {6, 0, 2, 5, 1, 4, 3}),
             transposed("empty", {0, 3}, {1, 0}), transposed("large", {301, 257}, {1, 0})});
  const auto draw_transpose = [=](Random& random) {
    const Shape shape = drawn_shape(random);
    Ints permutation(shape.size());
    std::iota(permutation.begin(), permutation.end(), 0);
    random.shuffle(permutation);
    return transposed("", shape, permutation);
  };
  if (cases.is_last_type()) cases.in(SW_F32).add_random_specs(4, draw_transpose, data::random());
}

void add_slices(const OpCases& cases) {
  const auto sliced = [](const char* name, const Shape& shape, const Ints& starts,
                         const Ints& sizes, const Ints& steps) {
    return NodeSpec{name, {{shape}}, {{"starts", starts}, {"sizes", sizes}, {"steps", steps}}};
  };
  add_specs(
      cases,
      {sliced("steps", {4, 5, 40}, {1, 4, 2}, {2, 3, 19}, {2, -2, 2}),
       sliced("block", {6, 40}, {1, 3}, {4, 35}, {1, 1}), sliced("forward", {50}, {3}, {15}, {3}),
       sliced("backward", {67}, {66}, {67}, {-1}), sliced("empty", {3, 4}, {3, 0}, {0, 4}, {1, 1}),
       sliced("scalar", {}, {}, {}, {}), sliced("large", {301, 300}, {0, 1}, {300, 257}, {1, 1})});
}

void add_concats(const OpCases& cases) {
  const auto joined = [](const char* name, const std::vector<Shape>& shapes, int64_t axis) {
    NodeSpec spec{name, {}, {{"axis", axis}}};
    for (const Shape& shape : shapes) spec.operands.push_back({shape});
    return spec;
  };
  add_specs(
      cases,
      {joined("middle", {{2, 3, 5}, {2, 1, 5}, {2, 4, 5}}, 1), joined("first", {{2, 7}, {3, 7}}, 0),
       joined("last", {{3, 19}, {3, 1}, {3, 16}}, 1), joined("equal", {{4, 4}, {4, 4}}, 1),
       joined("one", {{3, 4}}, 0), joined("empty_part", {{3, 2}, {3, 0}, {3, 5}}, 1),
       joined("empty", {{0, 2}, {0, 3}}, 1), joined("many", std::vector<Shape>(35, {2, 3}), 1),
       joined("large", {{301, 129}, {301, 128}}, 1)});
}

void add_pads(const OpCases& cases) {
  const auto padded = [](const char* name, const Shape& shape, const Ints& low, const Ints& high,
                         const Ints& interior) {
    return NodeSpec{name,
                    {{shape}, {{}, repeating({7})}},
                    {{"low", low}, {"high", high}, {"interior", interior}}};
  };
  add_specs(
      cases,
      {padded("uneven", {2, 3, 19}, {0, 2, 1}, {1, 0, 3}, {0, 0, 0}),
       padded("interior", {3, 5}, {1, 0}, {0, 2}, {1, 2}),
       padded("image", {1, 2, 4, 4}, {0, 0, 1, 2}, {0, 0, 2, 1}, {0, 0, 0, 0}),
       padded("nothing", {3}, {0}, {0}, {0}), padded("empty", {0, 2}, {1, 1}, {1, 0}, {3, 0}),
       padded("scalar", {}, {}, {}, {}), padded("large", {301, 257}, {1, 2}, {2, 1}, {0, 0})});
}

void add_slice_updates(const OpCases& cases) {
  const auto updated = [](const char* name, const Shape& shape, const Shape& update,
                          const Numbers& starts) {
    return NodeSpec{name, {{shape}, {update}, {{std::ssize(shape)}, repeating(starts), SW_I64}}};
  };
  add_specs(cases,
            {updated("inside", {4, 5, 25}, {2, 3, 19}, {1, 2, 3}),
             updated("past_the_end", {5, 9}, {2, 4}, {4, 7}),
             updated("negative", {5, 9}, {2, 4}, {-1, -3}),
             updated("far", {5, 9}, {2, 4}, {0x1p32 + 1, -0x1p63}),
             updated("whole", {3, 4}, {3, 4}, {0, 0}), updated("empty", {3, 4}, {0, 2}, {1, 1}),
             updated("large", {301, 300}, {299, 257}, {1, 5})});
}

struct IndexedShapes {
  const char* name;
  Shape table;
  Shape indices;
  int64_t axis;
  int64_t batch_dims = 0;
  Generator make = {};  // By default, any index that is in range.
  sw_dtype index_type = SW_I64;

  NodeSpec gather() const {
    return {name,
            {{table}, {indices, make ? make : whole_numbers(0, table[axis] - 1), index_type}},
            {{"axis", axis}, {"batch_dims", batch_dims}}};
  }

  NodeSpec scatter() const {
    Shape updates(table.begin(), table.begin() + axis);
    updates.insert(updates.end(), indices.begin() + batch_dims, indices.end());
    updates.insert(updates.end(), table.begin() + axis + 1, table.end());
    NodeSpec spec = gather();
    spec.operands.push_back({updates});
    return spec;
  }
};

std::vector<IndexedShapes> indexed_shapes() {
  return {{"rows", {7, 19}, {12}, 0},
          {"distinct", {7, 3}, {4}, 0, 0, repeating({5, 0, 6, 2})},
          {"negative", {5, 3}, {6}, 0, 0, repeating({-1, 2, -5, -2, 0, -7})},
          {"past_the_end", {5, 3}, {6}, 0, 0, repeating({5, 1, 7, 4, 6, 11}), SW_I32},
          {"far", {5}, {5}, 0, 0, repeating({0x1p32 + 1, 1, -0x1p32 + 2, 0x1p63, -0x1p63})},
          {"middle", {3, 5, 5}, {2, 4}, 1, 0, {}, SW_I32},
          {"last", {3, 9}, {35}, 1},
          {"batched", {3, 6, 2}, {3, 7}, 1, 1},
          {"along_rows", {4, 9}, {4, 5}, 1, 1},
          {"scalar_index", {4, 5}, {}, 1},
          {"no_indices", {4, 5}, {0}, 0},
          {"large", {70001}, {70001}, 0}};
}

void add_indexed_variant(const OpCases& cases) {
  const bool is_product = cases.variant.name.starts_with("product");
  const bool clamps = cases.variant.name.ends_with("clamp");
  const Data plain = is_product && is_float(cases.dtype) ? data::positive() : data::random();
  for (const IndexedShapes& shapes : indexed_shapes()) {
    const NodeSpec spec = cases.op == SW_OP_GATHER ? shapes.gather() : shapes.scatter();
    const bool is_first = shapes.name == std::string_view("rows");
    if (!cases.is_valid(spec) || (!clamps && !shapes.make && !cases.is_f32)) continue;
    const bool is_basic = cases.op == SW_OP_GATHER || cases.variant.name.starts_with("replace") ||
                          cases.variant.name.starts_with("sum");
    if (cases.is_f32 || is_first || is_basic) {
      cases.add(spec, plain, cases.is_f32 ? is_basic || shapes.make || is_first : is_first);
    }
    if (!is_first || !clamps) continue;
    cases.add(spec, data::special(), is_float(cases.dtype) || cases.op == SW_OP_GATHER);
    if (cases.op == SW_OP_SCATTER && is_wide_float(cases.dtype)) {
      cases.add(spec, data::with("nan_updates", nans, 9, 2), cases.is_f32);
    }
    if (cases.is_f32) cases.add_each_storage(spec, plain, is_basic);
  }
}

void add_indexed(const OpCases& all) {
  for (const OpCases& variant : all.variants()) add_indexed_variant(variant);
}

void add_scatters(const OpCases& all) {
  add_indexed(all);
  if (!all.is_last_type()) return;
  // Many updates of one cell, which threads lose unless they synchronise.
  for (const sw_dtype dtype : {SW_F32, SW_I32, SW_F16}) {
    for (const OpCases& cases : all.in(dtype).variants()) {
      if (cases.variant.name != "sum/clamp" && cases.variant.name != "replace/clamp") continue;
      cases.add(IndexedShapes{"crowded", {3}, {10000}, 0}.scatter(),
                {"integers", whole_numbers(1, 9)});
    }
  }
}

void add_iotas(const OpCases& cases) {
  const auto add = [&](const char* name, const Shape& shape, int64_t axis, bool is_quick) {
    cases.add({name, {}, {{"type", cases.dtype}, {"shape", shape}, {"axis", axis}}}, {}, is_quick);
  };
  add("middle", {3, 5, 19}, 1, true);
  add("first", {4, 4}, 0, cases.is_f32);
  add("empty", {0, 4}, 1, cases.is_f32);
  add("past_the_range", {70001}, 0, bit_width(cases.dtype) <= 16 || cases.is_f32);
}

void add_identities(const OpCases& cases) { cases.add({"", {{{3, 35}}}}, data::special()); }

// A constant is a value and never a node. The cases of other ops hold some.
void add_no_cases(const OpCases&) {}

}  // namespace

OpFamily movement_family() {
  using enum Property;
  return {{
      {SW_OP_CONSTANT, add_no_cases, monotone_bound, ordinary, no_overflow, nothing_open},
      {SW_OP_IOTA, add_iotas, monotone_bound, ordinary, no_overflow, nothing_open},
      {SW_OP_RESHAPE, add_reshapes, copy_bound, ordinary, no_overflow, nothing_open},
      {SW_OP_BROADCAST, add_broadcast_cases, copy_bound, ordinary, no_overflow, nothing_open},
      {SW_OP_TRANSPOSE, add_transposes, copy_bound, changes_strides, no_overflow, nothing_open},
      {SW_OP_SLICE, add_slices, copy_bound, picks_elements | changes_strides, no_overflow,
       nothing_open},
      {SW_OP_CONCAT, add_concats, copy_bound, ordinary, no_overflow, nothing_open},
      {SW_OP_PAD, add_pads, monotone_bound, ordinary, no_overflow, nothing_open},
      {SW_OP_UPDATE_SLICE, add_slice_updates, monotone_bound, ordinary, no_overflow, nothing_open},
      {SW_OP_GATHER, add_indexed, gather_bound, picks_elements, no_overflow, nothing_open},
      {SW_OP_SCATTER, add_scatters, sum_bound({}), ordinary, no_overflow,
       open_at(nans_or_wraps<1>)},
      {SW_OP_STOP_GRADIENT, add_identities, monotone_bound, ordinary, no_overflow, nothing_open},
  }};
}

}  // namespace samewise::conformance
