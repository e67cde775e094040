// Cases for reduce, mean, cumulative, arg_reduce, sort and top_k.
#include "conformance/cases/catalogue.hpp"

namespace samewise::conformance {
namespace {

struct Lines {
  const char* name;
  Shape shape;
  Ints axes;
};

// The first two, a contiguous axis and a strided one, get every kind of data.
const std::vector<Lines>& line_shapes() {
  static const std::vector<Lines> shapes = {{"rows", {67, 35}, {1}},
                                            {"columns", {35, 67}, {0}},
                                            {"middle", {3, 5, 19}, {1}},
                                            {"short", {19, 3}, {1}},
                                            {"square", {8, 8}, {0}},
                                            {"one", {4, 1}, {1}},
                                            {"no_terms", {3, 0}, {1}},
                                            {"no_lines", {0, 3}, {1}},
                                            {"vector", {600}, {0}},
                                            {"long", {2, 40001}, {1}},
                                            {"many", {1031, 70}, {1}},
                                            {"tall", {1031, 70}, {0}},
                                            {"outer", {3, 4, 19}, {0, 2}},
                                            {"image", {2, 5, 7, 7}, {2, 3}},
                                            {"all", {3, 4, 19}, {0, 1, 2}},
                                            {"no_axes", {3, 5}, {}},
                                            {"scalar", {}, {}}};
  return shapes;
}

Pool minus_infinity(sw_dtype dtype) { return pool_of(dtype, {-infinity}); }
Pool plus_infinity(sw_dtype dtype) { return pool_of(dtype, {infinity}); }

// Neighbouring integers that a float cannot tell apart.
Data crowded_at_the_top() {
  return {"near_the_limit", [](sw_dtype dtype, const Shape& shape, size_t, Random& random) {
            Ints words(element_count(shape));
            const int64_t base = (int64_t{1} << (bit_width(dtype) - 2)) - 8;
            for (int64_t& word : words) word = base + random.between(0, 15);
            return tensor_of_words(dtype, shape, words);
          }};
}

// Each 35th or 67th element, so one in each line, is not zero, and has a full mantissa.
Data single_terms() {
  return {"single_term", [](sw_dtype dtype, const Shape& shape, size_t, Random& random) {
            return generated(dtype, shape, [&](int64_t i) {
              return i % shape.back() == i / shape.back() % shape.back() ? random.uniform(1, 2) : 0;
            });
          }};
}

// The partial sums leave the range of a 16-bit float, and come back.
Data there_and_back() {
  return {"narrow_overflow", [](sw_dtype dtype, const Shape& shape, size_t, Random& random) {
            const bool by_rows = shape[0] > shape[1];
            return generated(dtype, shape, [&](int64_t i) {
              const int64_t place = by_rows ? i % shape[1] : i / shape[1];
              return place == 34 ? random.between(1, 9) : place < 17 ? 49152 : -49152;
            });
          }};
}

std::vector<Data> sum_data(sw_dtype dtype) {
  if (!is_float(dtype)) return {data::with("limits", limits, 20), crowded_at_the_top()};
  return {data::positive(),
          {"integers", whole_numbers(100, 250)},
          single_terms(),
          there_and_back(),
          data::with(
              "wide_range",
              [](sw_dtype type) { return pool_of(type, {type == SW_F16 ? 4096 : 1e8}); }, 40),
          data::with("nan", nans, 70),
          data::with("infinities", infinities, 40),
          data::only("subnormals", [](sw_dtype type) { return Pool{1, 3, subnormals(type)[0]}; })};
}

std::vector<Data> product_data(sw_dtype dtype) {
  if (!is_float(dtype)) return {{"odd", repeating({3, 5, 7, 1, 11, 13, 9, 127})}};
  return {data::with("nan", nans, 70),
          data::with("zeros", zeros, 70),
          {"narrow_overflow", repeating({256, 512, 0x1p-8, 0x1p-9, -1})}};
}

std::vector<Data> order_data(sw_dtype dtype) {
  if (dtype == SW_BOOL)
    return {{"rare", repeating({0, 0, 0, 0, 0, 0, 0, 1})},
            {"all", repeating({1})},
            {"none", repeating({0})}};
  if (!is_float(dtype)) {
    return {data::few_values(),
            data::negative(),
            data::with("limits", limits, 20),
            crowded_at_the_top(),
            {"lowest", repeating({lowest(dtype)})},
            {"highest", repeating({highest(dtype)})}};
  }
  return {data::few_values(),
          data::with("nan", nans, 25),
          data::negative(),
          data::positive(),
          data::with("infinities", infinities, 15),
          data::only("zeros", zeros),
          data::only("subnormals", [](sw_dtype) { return Pool{1, 2, 3, 5, 9, 0}; }),
          {"close", uniformly(1, 1 + 40 * Format::of(dtype).spacing(1))},
          data::only("minus_infinity", minus_infinity),
          data::only("plus_infinity", plus_infinity),
          data::only("all_nan", nans)};
}

class Reductions {
 public:
  Reductions(Catalogue& catalogue, sw_op op, sw_dtype dtype, const Variant& variant)
      : catalogue_(catalogue), op_(op), dtype_(dtype), variant_(variant) {
    const Node node{op, {}, variant.attributes};
    reduction_ = op == SW_OP_MEAN ? SW_REDUCE_SUM : SW_REDUCE_MAX;
    if (node.has("reduction")) reduction_ = node.integer("reduction");
    is_flagged_ = op == SW_OP_CUMULATIVE && variant.name.find('/') != std::string::npos;
  }

  void add() const {
    const std::vector<Lines>& shapes = line_shapes();
    if (!is_valid(op_, dtype_, form(shapes[0]))) return;
    const bool is_main = dtype_ == SW_F32;
    const bool is_sum = reduction_ == SW_REDUCE_SUM;
    const bool is_common = op_ != SW_OP_CUMULATIVE || (is_sum && !is_flagged_);
    for (const Lines& lines : shapes) {
      const bool takes_axes = op_ == SW_OP_REDUCE || op_ == SW_OP_MEAN;
      if ((!takes_axes && lines.axes.size() != 1) || !is_valid(op_, dtype_, form(lines))) continue;
      const bool is_first = &lines == shapes.data();
      const bool is_large = element_count(lines.shape) > 10000;
      const bool is_empty = lines.name == std::string_view("no_terms");
      if (!is_main && !is_first &&
          (!is_common || (is_large && bit_width(dtype_) < 32 && !is_half(dtype_))))
        continue;
      const bool is_quick =
          is_main ? is_common || (!is_large && is_sum) || is_first
                  : (is_first && (is_common || dtype_ == SW_I32)) || (is_empty && dtype_ == SW_I32);
      catalogue_.add(op_, dtype_, form(lines), plain(), quick_if(is_quick));
      if (is_large && reduction_ >= SW_REDUCE_MAX && is_main) {
        catalogue_.add(op_, dtype_, form(lines), data::few_values(), quick_if(is_common));
        catalogue_.add(op_, dtype_, form(lines), data::with("nan", nans, 9000),
                       quick_if(is_common));
      }
    }
    add_kinds_of_data(is_common);
    if (is_main) {
      catalogue_.add_presentations(op_, dtype_, form(shapes[2]), plain(), quick_if(is_common));
    }
    if (is_sum && is_float(dtype_) && is_common) add_long_sums();
    if (is_half(dtype_) && reduction_ <= SW_REDUCE_PRODUCT) {
      Form widened = form({"to_f32", {67, 35}, {1}});
      widened.attributes =
          Node{op_, {}, widened.attributes}.with({"result_type", SW_F32}).attributes;
      catalogue_.add(op_, dtype_, widened, plain(), quick_if(!is_flagged_));
    }
  }

 private:
  Form form(const Lines& lines) const {
    Form made{lines.name, {{lines.shape}}};
    if (op_ == SW_OP_REDUCE || op_ == SW_OP_MEAN) {
      made.attributes.emplace_back("axes", lines.axes);
    } else {
      made.attributes.emplace_back("axis", lines.axes[0]);
    }
    if (op_ == SW_OP_TOP_K) {
      const int64_t length = lines.shape[lines.axes[0]];
      made.attributes.emplace_back("k", length <= 5 ? length : length < 100 ? 5 : 40);
    } else if (op_ != SW_OP_SORT && op_ != SW_OP_ARG_REDUCE) {
      made.attributes.emplace_back("result_type", dtype_);
    }
    return varied(std::move(made), variant_);
  }

  Data plain() const {
    if (reduction_ != SW_REDUCE_PRODUCT || !is_float(dtype_)) return data::random();
    return {"random", [](sw_dtype dtype, const Shape& shape, size_t, Random& random) {
              const double spread = element_count(shape) > 10000 ? 0.001 : 0.1;
              return generated(dtype, shape, [&](int64_t) {
                return random.sign() * std::exp(spread * random.bell());
              });
            }};
  }

  void add_kinds_of_data(bool is_common) const {
    const std::vector<Data> kinds = reduction_ == SW_REDUCE_SUM       ? sum_data(dtype_)
                                    : reduction_ == SW_REDUCE_PRODUCT ? product_data(dtype_)
                                                                      : order_data(dtype_);
    const bool is_main = dtype_ == SW_F32;
    if (is_flagged_ && !is_main) return;
    for (size_t i = 0; i < kinds.size(); ++i) {
      const bool is_telling = is_float(dtype_) ? i < 2 || reduction_ == SW_REDUCE_SUM
                                               : bit_width(dtype_) >= 32 && i < 4;
      catalogue_.add(op_, dtype_, form(line_shapes()[0]), kinds[i],
                     quick_if(is_main ? !is_flagged_ || i < 2 || reduction_ == SW_REDUCE_SUM
                                      : is_common && is_telling));
      if (!is_float(dtype_) && dtype_ != SW_I32) continue;
      catalogue_.add(op_, dtype_, form(line_shapes()[1]), kinds[i], quick_if(is_main && is_common));
      if (reduction_ < SW_REDUCE_MAX || i > 1) continue;
      catalogue_.add(op_, dtype_, form(line_shapes()[3]), kinds[i], quick_if(is_main && is_common));
      catalogue_.add(op_, dtype_, form(line_shapes()[8]), kinds[i], quick_if(is_main && is_common));
    }
  }

  // A running sum stalls once its spacing is twice the next term.
  void add_long_sums() const {
    const Form ones = form({"long", {3, 5000}, {1}});
    catalogue_.add(op_, dtype_, ones, {"ones", repeating({1})});
    if (op_ == SW_OP_CUMULATIVE || is_half(dtype_)) return;
    // A head start for each of up to 64 lanes stands in for the first 2^30 terms.
    const Data stalling{"stall", [](sw_dtype dtype, const Shape& shape, size_t, Random&) {
                          const double head = 1 / Format::of(dtype).roundoff();
                          return generated(dtype, shape,
                                           [&](int64_t i) { return i < 64 ? head : 1; });
                        }};
    catalogue_.add(op_, dtype_, form({"very_long", {1 << 20}, {0}}), stalling,
                   quick_if(dtype_ == SW_F32));
    if (dtype_ != SW_F32) return;
    catalogue_.add(op_, dtype_, form({"very_tall", {1 << 18, 3}, {0}}), stalling, Level::full);
    catalogue_.add(op_, dtype_, form({"2_to_the_25", {1 << 25}, {0}}), {"ones", repeating({1})},
                   Level::exhaustive);
  }

  Catalogue& catalogue_;
  sw_op op_;
  sw_dtype dtype_;
  const Variant& variant_;
  int64_t reduction_;
  bool is_flagged_;  // A cumulative that is exclusive or reversed.
};

}  // namespace

void add_reduction_cases(Catalogue& catalogue) {
  for (const sw_op op :
       {SW_OP_REDUCE, SW_OP_MEAN, SW_OP_ARG_REDUCE, SW_OP_CUMULATIVE, SW_OP_SORT, SW_OP_TOP_K}) {
    for (const sw_dtype dtype : dtypes_of(op)) {
      for (const Variant& variant : variants_of(op, {"result_type"})) {
        Reductions(catalogue, op, dtype, variant).add();
      }
    }
  }
}

}  // namespace samewise::conformance
