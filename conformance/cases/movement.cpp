// Cases for the ops that move elements.
#include <numeric>

#include "conformance/cases/catalogue.hpp"

namespace samewise::conformance {
namespace {

// The first form runs in every type at quick; the others in f32, or in every type at full.
void add_forms(Catalogue& catalogue, sw_op op, const std::vector<Form>& forms) {
  for (const sw_dtype dtype : dtypes_of(op)) {
    catalogue.add(op, dtype, forms[0], data::special());
    for (const Form& form : forms) {
      const bool is_byte_copy = dtype == SW_U8 && form.name == "large";
      catalogue.add(op, dtype, form, data::random(), quick_if(dtype == SW_F32 || is_byte_copy));
    }
    if (dtype == SW_F32 || dtype == SW_I16) {
      catalogue.add_presentations(op, dtype, forms[0], data::random(), quick_if(dtype == SW_F32));
    }
  }
}

Shape drawn_shape(Random& random) {
  Shape shape(random.between(1, 5));
  for (int64_t& size : shape) size = random.between(1, shape.size() < 3 ? 40 : 6);
  return shape;
}

void add_views(Catalogue& catalogue) {
  const auto shaped = [](const char* name, const Shape& from, const Shape& to) {
    return Form{name, {{from}}, {{"shape", to}}};
  };
  add_forms(catalogue, SW_OP_RESHAPE,
            {shaped("merge", {2, 3, 19}, {6, 19}), shaped("split", {4, 15}, {2, 2, 3, 5}),
             shaped("scalar", {1, 1}, {}), shaped("empty", {0, 3}, {3, 0}),
             shaped("large", {301, 257}, {257, 301})});
  add_forms(catalogue, SW_OP_BROADCAST,
            {shaped("middle", {3, 1, 19}, {2, 3, 4, 19}), shaped("scalar", {}, {3, 67}),
             shaped("column", {5, 1}, {5, 35}), shaped("square", {6}, {6, 6}),
             shaped("same", {3, 4}, {3, 4}), shaped("empty", {1, 3}, {0, 3}),
             shaped("large", {257}, {301, 257})});

  const auto turned = [](const char* name, const Shape& shape, const Ints& permutation) {
    return Form{name, {{shape}}, {{"permutation", permutation}}};
  };
  add_forms(catalogue, SW_OP_TRANSPOSE,
            {turned("rotate", {3, 5, 19}, {2, 0, 1}), turned("matrix", {35, 67}, {1, 0}),
             turned("cube", {4, 4, 4}, {1, 2, 0}), turned("same", {3, 4}, {0, 1}),
             turned("channels_last", {2, 19, 3, 5}, {0, 2, 3, 1}),
             turned("heads", {2, 5, 3, 8}, {0, 2, 1, 3}), turned("scalar", {}, {}),
             turned("rank_7", {2, 3, 1, 2, 2, 3, 2}, {6, 0, 2, 5, 1, 4, 3}),
             turned("empty", {0, 3}, {1, 0}), turned("large", {301, 257}, {1, 0})});
  const auto draw_transpose = [=](Random& random) {
    const Shape shape = drawn_shape(random);
    Ints permutation(shape.size());
    std::iota(permutation.begin(), permutation.end(), 0);
    random.shuffle(permutation);
    return turned("", shape, permutation);
  };
  catalogue.add_drawn(SW_OP_TRANSPOSE, SW_F32, 4, draw_transpose, data::random());

  const auto sliced = [](const char* name, const Shape& shape, const Ints& starts,
                         const Ints& sizes, const Ints& steps) {
    return Form{name, {{shape}}, {{"starts", starts}, {"sizes", sizes}, {"steps", steps}}};
  };
  add_forms(
      catalogue, SW_OP_SLICE,
      {sliced("steps", {4, 5, 40}, {1, 4, 2}, {2, 3, 19}, {2, -2, 2}),
       sliced("block", {6, 40}, {1, 3}, {4, 35}, {1, 1}), sliced("forward", {50}, {3}, {15}, {3}),
       sliced("backward", {67}, {66}, {67}, {-1}), sliced("empty", {3, 4}, {3, 0}, {0, 4}, {1, 1}),
       sliced("scalar", {}, {}, {}, {}), sliced("large", {301, 300}, {0, 1}, {300, 257}, {1, 1})});
}

void add_joins(Catalogue& catalogue) {
  const auto joined = [](const char* name, const std::vector<Shape>& shapes, int64_t axis) {
    Form form{name, {}, {{"axis", axis}}};
    for (const Shape& shape : shapes) form.operands.push_back({shape});
    return form;
  };
  add_forms(
      catalogue, SW_OP_CONCAT,
      {joined("middle", {{2, 3, 5}, {2, 1, 5}, {2, 4, 5}}, 1), joined("first", {{2, 7}, {3, 7}}, 0),
       joined("last", {{3, 19}, {3, 1}, {3, 16}}, 1), joined("equal", {{4, 4}, {4, 4}}, 1),
       joined("one", {{3, 4}}, 0), joined("empty_part", {{3, 2}, {3, 0}, {3, 5}}, 1),
       joined("empty", {{0, 2}, {0, 3}}, 1), joined("many", std::vector<Shape>(35, {2, 3}), 1),
       joined("large", {{301, 129}, {301, 128}}, 1)});

  const auto padded = [](const char* name, const Shape& shape, const Ints& low, const Ints& high,
                         const Ints& interior) {
    return Form{name,
                {{shape}, {{}, repeating({7})}},
                {{"low", low}, {"high", high}, {"interior", interior}}};
  };
  add_forms(
      catalogue, SW_OP_PAD,
      {padded("uneven", {2, 3, 19}, {0, 2, 1}, {1, 0, 3}, {0, 0, 0}),
       padded("interior", {3, 5}, {1, 0}, {0, 2}, {1, 2}),
       padded("image", {1, 2, 4, 4}, {0, 0, 1, 2}, {0, 0, 2, 1}, {0, 0, 0, 0}),
       padded("nothing", {3}, {0}, {0}, {0}), padded("empty", {0, 2}, {1, 1}, {1, 0}, {3, 0}),
       padded("scalar", {}, {}, {}, {}), padded("large", {301, 257}, {1, 2}, {2, 1}, {0, 0})});

  const auto updated = [](const char* name, const Shape& shape, const Shape& update,
                          const Numbers& starts) {
    return Form{name, {{shape}, {update}, {{std::ssize(shape)}, repeating(starts), SW_I64}}};
  };
  add_forms(catalogue, SW_OP_UPDATE_SLICE,
            {updated("inside", {4, 5, 25}, {2, 3, 19}, {1, 2, 3}),
             updated("past_the_end", {5, 9}, {2, 4}, {4, 7}),
             updated("negative", {5, 9}, {2, 4}, {-1, -3}),
             updated("far", {5, 9}, {2, 4}, {0x1p32 + 1, -0x1p63}),
             updated("whole", {3, 4}, {3, 4}, {0, 0}), updated("empty", {3, 4}, {0, 2}, {1, 1}),
             updated("large", {301, 300}, {299, 257}, {1, 5})});
}

struct Lookup {
  const char* name;
  Shape table;
  Shape indices;
  int64_t axis;
  int64_t batch_dims = 0;
  Maker make = {};  // By default, any index that is in range.
  sw_dtype index_type = SW_I64;

  Form gather() const {
    return {name,
            {{table}, {indices, make ? make : whole_numbers(0, table[axis] - 1), index_type}},
            {{"axis", axis}, {"batch_dims", batch_dims}}};
  }

  Form scatter() const {
    Shape updates(table.begin(), table.begin() + axis);
    updates.insert(updates.end(), indices.begin() + batch_dims, indices.end());
    updates.insert(updates.end(), table.begin() + axis + 1, table.end());
    Form form = gather();
    form.operands.push_back({updates});
    return form;
  }
};

std::vector<Lookup> lookups() {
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

void add_lookups(Catalogue& catalogue, sw_op op) {
  for (const sw_dtype dtype : dtypes_of(op)) {
    for (const Variant& variant : variants_of(op)) {
      const bool is_product = variant.name.starts_with("product");
      const bool clamps = variant.name.ends_with("clamp");
      const Data plain = is_product && is_float(dtype) ? data::positive() : data::random();
      for (const Lookup& lookup : lookups()) {
        const Form form = varied(op == SW_OP_GATHER ? lookup.gather() : lookup.scatter(), variant);
        const bool is_first = lookup.name == std::string_view("rows");
        if (!is_valid(op, dtype, form) || (!clamps && !lookup.make && dtype != SW_F32)) continue;
        const bool is_basic = op == SW_OP_GATHER || variant.name.starts_with("replace") ||
                              variant.name.starts_with("sum");
        if (dtype == SW_F32 || is_first || is_basic) {
          catalogue.add(op, dtype, form, plain,
                        quick_if(dtype == SW_F32 ? is_basic || lookup.make || is_first : is_first));
        }
        if (!is_first || !clamps) continue;
        catalogue.add(op, dtype, form, data::special(),
                      quick_if(is_float(dtype) || op == SW_OP_GATHER));
        if (op == SW_OP_SCATTER && is_float(dtype) && !is_float8(dtype)) {
          catalogue.add(op, dtype, form, data::with("nan_updates", nans, 9, 2),
                        quick_if(dtype == SW_F32));
        }
        if (dtype == SW_F32)
          catalogue.add_presentations(op, dtype, form, plain, quick_if(is_basic));
      }
    }
  }
}

// Many updates of one cell, which threads lose unless they take turns.
void add_crowded_scatters(Catalogue& catalogue) {
  for (const sw_dtype dtype : {SW_F32, SW_I32, SW_F16}) {
    for (const Variant& variant : variants_of(SW_OP_SCATTER)) {
      if (variant.name != "sum/clamp" && variant.name != "replace/clamp") continue;
      const Form form = varied(Lookup{"crowded", {3}, {10000}, 0}.scatter(), variant);
      catalogue.add(SW_OP_SCATTER, dtype, form, {"integers", whole_numbers(1, 9)});
    }
  }
}

void add_iotas(Catalogue& catalogue) {
  for (const sw_dtype dtype : dtypes_of(SW_OP_IOTA)) {
    const auto add = [&](const char* name, const Shape& shape, int64_t axis, bool is_quick) {
      catalogue.add(SW_OP_IOTA, dtype,
                    {name, {}, {{"type", dtype}, {"shape", shape}, {"axis", axis}}}, {},
                    quick_if(is_quick));
    };
    add("middle", {3, 5, 19}, 1, true);
    add("first", {4, 4}, 0, dtype == SW_F32);
    add("empty", {0, 4}, 1, dtype == SW_F32);
    add("past_the_range", {70001}, 0, bit_width(dtype) <= 16 || dtype == SW_F32);
  }
}

}  // namespace

void add_movement_cases(Catalogue& catalogue) {
  add_iotas(catalogue);
  add_views(catalogue);
  add_joins(catalogue);
  add_lookups(catalogue, SW_OP_GATHER);
  add_lookups(catalogue, SW_OP_SCATTER);
  add_crowded_scatters(catalogue);
  for (const sw_dtype dtype : dtypes_of(SW_OP_STOP_GRADIENT)) {
    catalogue.add(SW_OP_STOP_GRADIENT, dtype, {"", {{{3, 35}}}}, data::special());
  }
}

}  // namespace samewise::conformance
