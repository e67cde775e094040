#include "gradient_cases.hpp"

#include <samewise/cpp/control.hpp>

namespace samewise::testing {
namespace {

using Cases = std::vector<GradientCase>;
using Spreads = std::vector<Spread>;

Attributes operator+(Attributes list, const Attributes& more) {
  list.insert(list.end(), more.begin(), more.end());
  return list;
}

// One node on the inputs, with `fixed` as constants from operand 1 on.
GradientCase node_case(sw_op op, Spreads inputs, const Attributes& attributes = {},
                       const Tensors& fixed = {}) {
  return {op, std::move(inputs), [=](Values in) {
            const Graph graph = in[0].graph();
            Attributes all = attributes;
            const sw_op_info& info = *sw_op_by_id(op);
            for (const auto* a : std::span(info.attributes, info.attribute_count)) {
              if (a->name == std::string("result_type")) all.emplace_back(a->name, in[0].dtype());
            }
            for (size_t i = 0; i < fixed.size(); ++i) {
              in.insert(in.begin() + 1 + static_cast<ptrdiff_t>(i), graph.constant(fixed[i]));
            }
            return graph.add(op, in, all);
          }};
}

void add_elementwise(Cases& cases) {
  const Spread any{{6}};
  const Spread positive{{6}, 0.3, 3};
  for (const sw_op op : {SW_OP_NEG, SW_OP_ABS, SW_OP_SIGN, SW_OP_EXP, SW_OP_EXPM1, SW_OP_ERF,
                         SW_OP_SIN, SW_OP_COS, SW_OP_ATAN, SW_OP_SINH, SW_OP_COSH, SW_OP_TANH,
                         SW_OP_ASINH, SW_OP_RELU, SW_OP_SIGMOID, SW_OP_SILU, SW_OP_SOFTPLUS}) {
    cases.push_back(node_case(op, {any}));
  }
  for (const sw_op op : {SW_OP_SQRT, SW_OP_RSQRT, SW_OP_LOG, SW_OP_LOG1P}) {
    cases.push_back(node_case(op, {positive}));
  }
  for (const sw_op op : {SW_OP_TAN, SW_OP_ASIN, SW_OP_ACOS, SW_OP_ATANH}) {
    cases.push_back(node_case(op, {{{6}, -0.9, 0.9}}));
  }
  const Spread other{{6}, -1.3, 1.6};
  for (const sw_op op :
       {SW_OP_ADD, SW_OP_SUB, SW_OP_MUL, SW_OP_MINIMUM, SW_OP_MAXIMUM, SW_OP_ATAN2}) {
    cases.push_back(node_case(op, {any, other}));
  }
  cases.push_back(node_case(SW_OP_ACOSH, {{{6}, 1.2, 4}}));
  cases.push_back(node_case(SW_OP_POW, {positive, any}));
  cases.push_back(node_case(SW_OP_POW, {positive, {.shape = {6}, .numbers = {0, 0, 1, 2, -1, 0}}}));
  cases.push_back(node_case(SW_OP_DIV, {any, positive}, {{"division", SW_DIVISION_TRUE}}));
  for (const int64_t division : {SW_DIVISION_TRUNCATE, SW_DIVISION_FLOOR}) {
    cases.push_back(node_case(SW_OP_REM,
                              {{.shape = {4}, .numbers = {5.5, -5.5, 5.5, -5.5}},
                               {.shape = {4}, .numbers = {1.25, 1.25, -2, -2}}},
                              {{"division", division}}));
  }
  cases.push_back(node_case(SW_OP_ROUND, {any}, {{"rounding", SW_ROUND_FLOOR}}));
  cases.push_back(node_case(SW_OP_LEAKY_RELU, {any}, {{"alpha", -0.25}}));
  for (const int64_t form : {SW_GELU_ERF, SW_GELU_TANH}) {
    cases.push_back(node_case(SW_OP_GELU, {{{8}, -4, 4}}, {{"form", form}}));
  }
  cases.push_back(node_case(SW_OP_CLIP, {{{12}}, {{12}, -1.1, 0.4}, {{12}, -0.5, 1.2}}));
  cases.push_back(node_case(
      SW_OP_CAST, {any},
      {{"to", SW_F64}, {"rounding", SW_ROUND_HALF_TO_EVEN}, {"overflow", SW_OVERFLOW_SATURATE}}));
  cases.push_back({SW_OP_SELECT, {any, other}, [](const Values& in) {
                     return Values{select(in[0] > 0, in[0], in[1])};
                   }});
  cases.push_back({SW_OP_DEQUANTIZE, {{{3}}}, [](const Values& in) {
                     const Graph& graph = in[0].graph();
                     const Value q = graph.constant(Tensor::of<int8_t>({3}, {-7, 0, 9}));
                     return graph.add(SW_OP_DEQUANTIZE, {q, in[0], full(graph, SW_I8, {3}, 2)});
                   }});
  cases.push_back(
      node_case(SW_OP_DROPOUT, {{{12}}}, {{"rate", 0.5}, {"offset", 3}},
                {Tensor::of<uint32_t>({2}, {1, 2}), Tensor::of<uint32_t>({4}, {3, 4, 5, 6})}));
}

void add_movement(Cases& cases) {
  const Spread box{{2, 3, 4}};
  cases.push_back(node_case(SW_OP_RESHAPE, {box}, {{"shape", Ints{4, 6}}}));
  cases.push_back(node_case(SW_OP_TRANSPOSE, {box}, {{"permutation", Ints{1, 2, 0}}}));
  cases.push_back(node_case(SW_OP_BROADCAST, {{{3, 1}}}, {{"shape", Ints{2, 1, 3, 4}}}));
  cases.push_back(node_case(SW_OP_BROADCAST, {{{1, 2}}}, {{"shape", Ints{0, 2}}}));
  for (const auto& [starts, sizes, steps] :
       {std::array<Ints, 3>{{{1, 0, 3}, {1, 2, 2}, {INT64_MAX, 2, -2}}},
        std::array<Ints, 3>{{{1, 2, 0}, {2, 3, 4}, {-1, -1, 1}}},
        std::array<Ints, 3>{{{2, 0, 0}, {0, 3, 4}, {1, 1, 1}}}}) {
    cases.push_back(
        node_case(SW_OP_SLICE, {box}, {{"starts", starts}, {"sizes", sizes}, {"steps", steps}}));
  }
  for (const Ints& starts : {Ints{0, 1, 1}, Ints{5, -9, INT64_MAX}}) {
    cases.push_back({SW_OP_UPDATE_SLICE, {box, {{2, 2, 2}}}, [=](const Values& in) {
                       const Value at = in[0].graph().constant(Tensor::of({3}, starts));
                       return Values{update_slice(in[0], in[1], at)};
                     }});
  }
  cases.push_back(node_case(SW_OP_CONCAT, {{{2, 1}}, {{2, 3}}, {{2, 0}}}, {{"axis", 1}}));
  for (const Shape& shape : {Shape{2, 3}, Shape{0, 1}}) {
    cases.push_back(
        node_case(SW_OP_PAD, {{shape}, {{}}},
                  {{"low", Ints{1, 0}}, {"high", Ints{0, 2}}, {"interior", Ints{2, 1}}}));
  }
  const Tensor indices = Tensor::of<int32_t>({2, 4}, {1, 1, -1, 1, 2, 7, 0, 2});
  const Spread with_zeros{.shape = {2, 4}, .numbers = {0, 2, 3, -1, 0, 0.5, 0, 0}};
  for (const bool clamps : {false, true}) {
    for (const int64_t batch : {0, 1}) {
      const Attributes place = {{"axis", 1}, {"batch_dims", batch}};
      cases.push_back(
          node_case(SW_OP_GATHER, {{{2, 3, 2}}},
                    place + Attributes{{"out_of_range", clamps ? SW_INDEX_CLAMP : SW_INDEX_FILL}},
                    {indices}));
      const auto scatter = [&](int64_t reduction, const Spread& updates) {
        const Attributes own = {{"reduction", reduction},
                                {"out_of_range", clamps ? SW_INDEX_CLAMP : SW_INDEX_DROP}};
        cases.push_back(
            node_case(SW_OP_SCATTER, {{{2, 3}, -1.3, 1.6}, updates}, place + own, {indices}));
      };
      for (const int64_t reduction :
           {SW_REDUCE_REPLACE, SW_REDUCE_SUM, SW_REDUCE_PRODUCT, SW_REDUCE_MAX, SW_REDUCE_MIN}) {
        scatter(reduction, {batch == 1 ? Shape{2, 4} : Shape{2, 2, 4}});
      }
      if (batch == 1) scatter(SW_REDUCE_PRODUCT, with_zeros);
    }
  }
}

void add_reductions(Cases& cases) {
  const Spread box{{2, 5, 2}};
  const Spread with_zeros{.shape = {2, 5, 1}, .numbers = {2, 0, 3, -1, 0.5, 0, 2, -1, 0, 1.5}};
  const auto add = [&](int64_t reduction, const Spread& x) {
    for (const Ints& axes : {Ints{}, Ints{1}, Ints{0, 2}}) {
      cases.push_back(node_case(SW_OP_REDUCE, {x}, {{"reduction", reduction}, {"axes", axes}}));
    }
    for (const int flags : {0, 1, 2, 3}) {
      cases.push_back(node_case(SW_OP_CUMULATIVE, {x},
                                {{"reduction", reduction},
                                 {"axis", 1},
                                 {"exclusive", flags & 1},
                                 {"reverse", flags / 2}}));
    }
  };
  for (const int64_t reduction : {SW_REDUCE_SUM, SW_REDUCE_PRODUCT, SW_REDUCE_MAX, SW_REDUCE_MIN}) {
    add(reduction, box);
    add(reduction, {{2, 0, 2}});
  }
  add(SW_REDUCE_PRODUCT, with_zeros);
  cases.push_back(node_case(SW_OP_MEAN, {box}, {{"axes", Ints{0, 1}}}));
  for (const int64_t axis : {1, 2}) {
    cases.push_back(node_case(SW_OP_SORT, {box}, {{"axis", axis}, {"descending", axis == 1}}));
    cases.push_back(
        node_case(SW_OP_TOP_K, {box}, {{"axis", axis}, {"k", 3 - axis}, {"largest", 1}}));
    cases.push_back(node_case(SW_OP_SOFTMAX, {box}, {{"axis", axis}}));
    cases.push_back(node_case(SW_OP_LOG_SOFTMAX, {box}, {{"axis", axis}}));
  }
}

// Each of the three ops, on the shapes of one forward convolution.
void add_convolution(Cases& cases, const Shape& x, const Shape& w, const ConvOptions& options) {
  const Graph graph;
  const Value input = graph.input("x", SW_F64, x);
  const Shape y = conv(input, graph.input("w", SW_F64, w), options).shape();
  Attributes attributes = attributes_of(*graph.nodes().back());
  attributes.pop_back();  // The result's type.
  const auto spatial = [](const Shape& shape, const std::string& layout) {
    Ints sizes;
    for (const char letter : {'D', 'H', 'W'}) {
      if (const size_t at = layout.find(letter); at != std::string::npos)
        sizes.push_back(shape[at]);
    }
    return sizes;
  };
  cases.push_back(node_case(SW_OP_CONV, {{x}, {w}}, attributes));
  cases.push_back(
      node_case(SW_OP_CONV_TRANSPOSE, {{y}, {w}},
                attributes + Attributes{{"output_size", spatial(x, options.data_layout)}}));
  cases.push_back(
      node_case(SW_OP_CONV_WEIGHT_GRAD, {{x}, {y}},
                attributes + Attributes{{"kernel_size", spatial(w, options.kernel_layout)}}));
}

void add_contractions(Cases& cases) {
  cases.push_back(node_case(SW_OP_MATMUL, {{{2, 2, 3}}, {{2, 3, 4}}}));
  cases.push_back(node_case(SW_OP_MATMUL, {{{2, 3}}, {{3, 0}}}));
  for (const bool flip : {false, true}) {
    add_convolution(cases, {2, 4, 6}, {2, 2, 3}, {"NCW", "OIW", {2}, {1}, {1}, {0}, 2, flip});
    add_convolution(cases, {1, 5, 4, 2}, {2, 3, 2, 3},
                    {"NHWC", "HWIO", {1, 2}, {2, 1}, {0, 1}, {1, 1}, 1, flip});
    add_convolution(cases, {3, 2, 2, 1, 3}, {1, 2, 2, 1, 2},
                    {"WCHND", "IWOHD", {1, 1, 2}, {2, 1, 1}, {0, 0, 3}, {0, 1, 0}, 2, flip});
  }
  for (const int64_t causal : {SW_CAUSAL_NONE, SW_CAUSAL_TOP_LEFT, SW_CAUSAL_BOTTOM_RIGHT}) {
    cases.push_back(node_case(SW_OP_ATTENTION, {{{2, 2, 3}}, {{2, 3, 3}}, {{2, 3, 2}}, {{2, 2, 3}}},
                              {{"scale", 0.5}, {"causal", causal}}));
  }
  cases.push_back(
      {SW_OP_CACHE_ATTENTION, {{{2, 2, 2, 2}}, {{2, 1, 4, 2}}, {{2, 1, 4, 2}}}, [](Values in) {
         const Graph graph = in[0].graph();
         in.push_back(graph.constant(Tensor::of({2}, Ints{3, 1})));
         return graph.add(SW_OP_CACHE_ATTENTION, in,
                          {{"scale", 0.5}, {"causal", SW_CAUSAL_BOTTOM_RIGHT}, {"window", 2}});
       }});
  cases.push_back(
      {SW_OP_PACKED_MATMUL, {{{2, 4}}, {{2, 2}}}, [](const Values& in) {
         const Graph graph = in[0].graph();
         const Value codes =
             graph.constant(Tensor::of({2, 2, 1}, std::vector<uint8_t>{7, 200, 33, 94}));
         return graph.add(SW_OP_PACKED_MATMUL, {in[0], codes, in[1], full(graph, SW_U8, {2, 2}, 8)},
                          {{"bits", 4}, {"activations", SW_ACTIVATIONS_AS_GIVEN}});
       }});
}

void add_pool(Cases& cases, const Shape& x, const Ints& sizes, const Ints& window,
              const PoolOptions& options) {
  const Value input = Graph().input("x", SW_F64, x);
  const Shape y = max_pool(input, window, options).shape();
  const Attributes attributes = attributes_of(*input.graph().nodes().back());
  cases.push_back(node_case(SW_OP_MAX_POOL, {{x}}, attributes));
  cases.push_back(node_case(SW_OP_MAX_POOL_GRAD, {{x}, {y}}, attributes));
  for (const bool count_padding : {false, true}) {
    const Attributes own = attributes + Attributes{{"count_padding", count_padding}};
    cases.push_back(node_case(SW_OP_AVG_POOL, {{x}}, own));
    cases.push_back(node_case(SW_OP_AVG_POOL_GRAD, {{y}}, own + Attributes{{"input_size", sizes}}));
  }
}

void add_windows(Cases& cases) {
  add_pool(cases, {1, 5, 4, 2}, {5, 4}, {3, 2}, {"NHWC", {2, 1}, {1, 2}, {1, 1}, {0, 1}, {1, 0}});
  add_pool(cases, {2, 1, 7}, {7}, {2}, {"NCW", {3}});
  add_pool(cases, {3, 1, 2, 1, 3}, {3, 2, 3}, {2, 2, 2}, {"WCHND", {1, 1, 1}});
  for (const int mode : {0, 1, 2}) {
    cases.push_back(
        node_case(SW_OP_RESIZE, {{{2, 3, 5}}},
                  {{"sizes", Ints{2, 5, 2}},
                   {"scales", std::vector<double>{1, 5.0 / 3, 0.4}},
                   {"interpolation", mode == 0 ? SW_INTERPOLATE_NEAREST : SW_INTERPOLATE_LINEAR},
                   {"mapping", SW_MAP_HALF_PIXEL},
                   {"rounding", SW_ROUND_HALF_TO_EVEN},
                   {"antialias", mode == 2}}));
  }
}

void add_norms(Cases& cases) {
  const Attributes epsilon = {{"epsilon", 0.01}};
  const Spread x{{2, 4, 4}};
  const Spread row{{4, 4}};
  const Spread channels{{4}};
  const Spread variance{{4}, 0.5, 2};
  cases.push_back(node_case(SW_OP_LAYER_NORM, {x, row, row}, epsilon + Attributes{{"axis", 1}}));
  cases.push_back(node_case(SW_OP_RMS_NORM, {x, channels}, epsilon + Attributes{{"axis", 2}}));
  for (const char* layout : {"NCW", "NWC"}) {
    const Attributes own = epsilon + Attributes{{"layout", layout}};
    cases.push_back(
        node_case(SW_OP_GROUP_NORM, {x, channels, channels}, own + Attributes{{"groups", 2}}));
    cases.push_back(
        node_case(SW_OP_BATCH_NORM, {x, channels, channels}, own + Attributes{{"training", true}}));
    cases.push_back(node_case(SW_OP_BATCH_NORM, {x, channels, channels, channels, variance},
                              own + Attributes{{"training", false}}));
    cases.push_back(node_case(SW_OP_BATCH_NORM_GRAD, {x, channels, channels, variance, x}, own));
  }
}

// From a state, rows and a weight that is also used outside the loop. It carries an integer, a
// float that nothing varies, and one that varies only from the second trip on.
Values scan_with_shared_weight(const Values& in, bool reverse) {
  const Value& w = in[2];
  const Value ones = full(w.graph(), w.dtype(), in[0].shape(), 1);
  const auto step = [&](const Values& v, const Values& row) {
    const Value h = tanh(matmul(v[0], w) + row[0] * v[2]);
    return Scanned{{h, v[1] + 1, v[2] * 0.5, v[0] * v[3]}, {matmul(h, w), v[0], v[1]}};
  };
  const Value count = full(w.graph(), SW_I32, {}, 0);
  const Scanned all = scan({in[0], count, ones, ones}, {in[1]}, step, {.reverse = reverse});
  return {matmul(all.carried[3], w), all.outputs[0], all.outputs[1]};
}

Values nested_control(const Values& in) {
  const Value& w = in[2];
  const auto inner = [&](const Values& v, const Values& row) {
    return Scanned{{sin(v[0] * w + row[0])}};
  };
  const auto outer = [&](const Values& v, const Values& block) {
    const Values next = cond(
        v[1], [&] { return scan({v[0]}, block, inner).carried; }, [&] { return Values{v[0] * w}; });
    return Scanned{{next[0], apply(SW_OP_NOT, {v[1]})}, next};
  };
  return scan({in[0], full(w.graph(), SW_BOOL, {}, 1)}, {in[1]}, outer).outputs;
}

void add_control(Cases& cases) {
  const Spread square{{2, 2}, -1, 1};
  for (const int64_t length : {0, 1, 3}) {
    for (const bool reverse : {false, true}) {
      cases.push_back({SW_OP_SCAN, {square, {{length, 2, 2}}, square}, [=](const Values& in) {
                         return scan_with_shared_weight(in, reverse);
                       }});
    }
  }
  cases.push_back({SW_OP_SCAN, {{{2}}, {{3, 2, 2}}, {{2}, -1, 1}}, nested_control});
  for (const double flag : {0, 1}) {
    cases.push_back({SW_OP_COND, {square, square}, [=](const Values& in) {
                       return cond(
                           full(in[0].graph(), SW_BOOL, {}, flag),
                           [&] { return Values{matmul(in[0], in[1]), in[1]}; },
                           [&] { return Values{exp(in[0]), in[0]}; });
                     }});
  }
}

void add_recurrent(Cases& cases) {
  const Spread x{{3, 2, 1}};
  const Spread state{{2, 2}, -1, 1};
  for (const bool flag : {false, true}) {
    cases.push_back(node_case(SW_OP_LSTM, {x, state, state, {{8, 1}}, {{8, 2}, -1, 1}, {{8}}},
                              {{"reverse", flag}}));
    cases.push_back(node_case(SW_OP_GRU, {x, state, {{6, 1}}, {{6, 2}, -1, 1}, {{6}}, {{6}, -1, 1}},
                              {{"reverse", !flag}, {"linear_before_reset", flag}}));
  }
}

}  // namespace

std::vector<GradientCase> gradient_cases() {
  Cases cases;
  for (const auto add : {add_elementwise, add_movement, add_reductions, add_contractions,
                         add_windows, add_norms, add_control, add_recurrent}) {
    add(cases);
  }
  return cases;
}

}  // namespace samewise::testing
