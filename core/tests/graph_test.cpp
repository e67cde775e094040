#include <cmath>

#include "mock.hpp"

TEST_CASE("a layout mix-up shows all three shapes, and the other reading") {
  const Graph g;
  g.name_nodes("stem");
  const Value x = g.input("x", SW_F32, {1, 1, 512, 512});
  const Value w = g.input("w", SW_F32, {5, 5, 512, 1});
  CHECK_THROWS_WITH(conv(x, w, {.data_layout = "NHWC", .kernel_layout = "HWIO"}),
                    Catch::Matchers::StartsWith(
                        "conv \"stem\": the output would be 1x-3x508x1\n"
                        "  input   1x1x512x512  read as NHWC\n"
                        "  kernel  5x5x512x1    read as HWIO, no padding\n"
                        "  Read as NCHW, the input is one 512x512 image with one channel. Is the "
                        "layout right?"));
  CHECK_THROWS_WITH(max_pool(x, {3, 3}, {.layout = "NHWC", .strides = {1, 1}}),
                    ContainsSubstring("1x-1x510x512") && ContainsSubstring("Read as NCHW"));
  const Value tiny = g.input("tiny", SW_F32, {1, 1, 2, 2});
  CHECK_THROWS_WITH(conv(tiny, g.input("k", SW_F32, {1, 1, 5, 5})), !ContainsSubstring("Read as"));
  CHECK(conv(tiny, g.input("k", SW_F32, {1, 1, 3, 3})).shape() == Shape{1, 1, 0, 0});
}

TEST_CASE("a bad node is refused with its cause, and leaves the graph as it was") {
  const Graph g;
  const Value x = g.input("x", SW_F32, {2, 3});
  const Value i = g.input("i", SW_I32, {2, 3});
  const Value v = g.input("v", SW_F32, {3});
  const Value none = g.input("none", SW_F32, {0, 3});
  const int64_t huge = int64_t{1} << 62;
  const auto refuses = [&](sw_op op, const Values& in, const Attributes& a, const char* why) {
    CHECK_THROWS_WITH(g.add(op, in, a), ContainsSubstring(why));
  };
  refuses(SW_OP_ADD, {x, i}, {}, "types differ");
  refuses(SW_OP_ADD, {x, v}, {}, "shapes differ");
  refuses(SW_OP_ADD, {x}, {}, "it got 1 operand, but is (a, b) -> y");
  refuses(SW_OP_ADD, {x, Graph().input("y", SW_F32, {2, 3})}, {}, "1 belongs to another graph");
  refuses(SW_OP_ADD, {x, Value()}, {}, "operand 1 is null");
  refuses(SW_OP_EXP, {i}, {}, "operand 0 is i32, but must be one of f16, bf16, f32, f64");
  refuses(9999, {x}, {}, "op 9999 is not in");
  refuses(SW_OP_ROUND, {x}, {}, "\"rounding\" is missing");
  refuses(SW_OP_ROUND, {x}, {{"rounding", 0}}, "must be one of half_to_even (1)");
  refuses(SW_OP_ROUND, {x}, {{"rounding", 1.0}}, "must be an integer, not a float");
  refuses(SW_OP_ROUND, {x}, {{"rounding", 1}, {"rounding", 1}}, "given twice");
  refuses(SW_OP_ROUND, {x}, {{"mode", 1}}, "which are: rounding");
  refuses(SW_OP_DIV, {i, i}, {{"division", SW_DIVISION_TRUE}}, "truncate or floor for integers");
  refuses(SW_OP_CAST, {x}, {{"to", SW_I8}, {"rounding", 1}, {"overflow", SW_OVERFLOW_WRAP}},
          "cannot be wrap for f32 to i8");
  refuses(SW_OP_BITCAST, {x}, {{"to", SW_I8}}, "not as wide");
  refuses(SW_OP_RESHAPE, {x}, {{"shape", Ints{4}}}, "has 4 elements, but x has 6");
  refuses(SW_OP_RESHAPE, {none}, {{"shape", Ints{0, huge, huge}}}, "too large");
  refuses(SW_OP_RESHAPE, {x}, {{"shape", Ints(17, 1)}}, "rank 17");
  refuses(SW_OP_TRANSPOSE, {x}, {{"permutation", Ints{0, 0}}}, "no permutation");
  refuses(SW_OP_BROADCAST, {x}, {{"shape", Ints{2, 4}}}, "does not broadcast");
  refuses(SW_OP_SLICE, {v}, {{"starts", Ints{1}}, {"sizes", Ints{3}}, {"steps", Ints{-1}}},
          "runs from 1 to -1");
  refuses(SW_OP_SLICE, {v}, {{"starts", Ints{0}}, {"sizes", Ints{3}}, {"steps", Ints{huge}}},
          "overflows");
  refuses(SW_OP_CONCAT, {x, v}, {{"axis", 0}}, "differ in more than axis 0");
  refuses(SW_OP_GATHER, {none, i}, {{"axis", 0}, {"batch_dims", 0}, {"out_of_range", 1}},
          "nothing to clamp");
  refuses(SW_OP_MATMUL, {x, x}, {{"result_type", SW_F32}}, "3 columns, but b has 2 rows");
  refuses(SW_OP_MEAN, {x}, {{"axes", Ints{1, 0}}, {"result_type", SW_F32}}, "must rise");
  refuses(SW_OP_ARG_REDUCE, {none}, {{"reduction", SW_REDUCE_MAX}, {"axis", 0}, {"tie", 1}},
          "is empty");
  refuses(SW_OP_SOFTMAX, {x}, {{"axis", 2}}, "below the rank, 2");
  refuses(SW_OP_LAYER_NORM, {x, v, x}, {{"axis", 1}, {"epsilon", 0.1}}, "bias is f32 2x3");
  refuses(SW_OP_BATCH_NORM, {x, v, v}, {{"layout", "NX"}, {"epsilon", 0.1}, {"training", 1}},
          "must be the letters NC");
  CHECK(g.info().node_count == 0);
  CHECK(g.info().value_count == 4);
}

TEST_CASE("a null handle is an error that names it") {
  const auto says = [](sw_status status, const char* text) {
    CHECK(status == SW_INVALID_ARGUMENT);
    CHECK_THAT(sw_last_error(), ContainsSubstring(text));
  };
  const Context context;
  const Graph g;
  sw_executable* executable = nullptr;
  sw_tensor* tensor = nullptr;
  sw_device* device = nullptr;
  const sw_node* node = nullptr;
  says(sw_graph_create(nullptr), "out_graph is null");
  says(sw_graph_add_node(g.get(), nullptr, &node), "args is null");
  says(sw_graph_add_output(nullptr, "y", nullptr), "graph is null");
  says(sw_compile(nullptr, g.get(), nullptr, &executable), "context is null");
  says(sw_compile(context.get(), nullptr, nullptr, &executable), "graph is null");
  says(sw_compile(context.get(), g.get(), nullptr, &executable), "no output");
  says(sw_run(nullptr, Stream().get(), nullptr, 0, nullptr, 0), "executable is null");
  says(sw_tensor_create(nullptr, SW_F32, nullptr, 2, &tensor), "shape is null");
  says(sw_tensor_create(nullptr, 77, nullptr, 0, &tensor), "is unknown");
  says(sw_device_open(context.get(), nullptr, nullptr, 0, &device), "name is null");
  says(sw_stream_wait(nullptr), "stream is null");
  const sw_node_args unsized{.op = SW_OP_NEG};
  says(sw_graph_add_node(g.get(), &unsized, &node), "struct_size of args is 0");
  const sw_node_args cut_in_a_pointer{.struct_size = offsetof(sw_node_args, name) + 4, .name = "n"};
  says(sw_graph_add_node(g.get(), &cut_in_a_pointer, &node), "struct_size of args is 20");
  CHECK((executable == nullptr && tensor == nullptr && device == nullptr && node == nullptr));
  sw_executable_release(nullptr);
  sw_tensor_release(nullptr);
}

TEST_CASE("the op table is in order, and no op joins an op set that is released") {
  sw_op last = 0;
  std::map<uint32_t, int> counts;
  int first_composites = 0;
  for (uint64_t i = 0; const sw_op_info* info = sw_op_at(i); ++i) {
    CHECK(std::exchange(last, info->op) < info->op);
    CHECK(sw_op_by_name(info->name) == info);
    CHECK(info->min_operands <= info->max_operands);
    CHECK((info->accuracy == SW_ACCURACY_ULP) == (info->ulps > 0));
    ++counts[info->since];
    first_composites += info->since == 1 && (info->traits & SW_TRAIT_COMPOSITE) != 0 ? 1 : 0;
  }
  INFO("A new op says Since{2} or later, and ops.h raises SW_OPSET.");
  CHECK(counts[1] == 95);
  CHECK(first_composites == 29);
}

TEST_CASE("a plugin can ask the host for an op's traits and arity") {
  Mock mock;
  mock.open();
  REQUIRE(SW_HAS_FIELD(mock.host, sw_host, op_by_id));
  const auto arity = [&](sw_op op) {
    const sw_op_info& info = *mock.host->op_by_id(op);
    return std::vector{info.min_operands, info.max_operands};
  };
  CHECK(arity(SW_OP_CLIP) == std::vector<uint64_t>{3, 3});
  CHECK(arity(SW_OP_ATTENTION) == std::vector<uint64_t>{3, 4});
  CHECK(arity(SW_OP_CONCAT) == std::vector<uint64_t>{1, UINT64_MAX});
  CHECK(mock.host->op_by_id(SW_OP_RELU)->traits ==
        (SW_TRAIT_COMPOSITE | SW_TRAIT_ELEMENTWISE | SW_TRAIT_ANY_ZERO_SIGN |
         SW_TRAIT_DIFFERENTIABLE));
  CHECK(mock.host->op_by_id(SW_OP_CUSTOM) == nullptr);
}

TEST_CASE("a node's accuracy class depends on its attributes and type") {
  const auto class_of = [](sw_dtype dtype, int64_t reduction) {
    const Graph g;
    reduce(g.input("x", dtype, {4}), reduction, {0});
    return sw_node_accuracy(g.nodes()[0]);
  };
  CHECK(class_of(SW_F32, SW_REDUCE_SUM) == SW_ACCURACY_SUM);
  CHECK(class_of(SW_F32, SW_REDUCE_MAX) == SW_ACCURACY_EXACT);
  CHECK(class_of(SW_I32, SW_REDUCE_SUM) == SW_ACCURACY_EXACT);
}

TEST_CASE("same padding and ceil mode give the sizes that they promise") {
  for (int64_t input = 1; input < 12; ++input) {
    for (int64_t kernel = 1; kernel < 5; ++kernel) {
      for (int64_t stride = 1; stride < 5; ++stride) {
        CAPTURE(input, kernel, stride);
        sw_window w{sizeof w, input, kernel, stride, 1};
        const auto size = [&] {
          const auto room =
              static_cast<double>(input + w.pad_low + w.pad_high + w.overhang - kernel);
          return std::floor(room / static_cast<double>(stride)) + 1;
        };
        check(sw_window_ceil_mode(&w));
        double ceiled = std::ceil(static_cast<double>(input - kernel) / stride) + 1;
        if ((ceiled - 1) * stride >= input) --ceiled;
        REQUIRE(size() == ceiled);
        check(sw_window_pad_same(&w, 1));
        REQUIRE(size() == std::ceil(static_cast<double>(input) / stride));
        REQUIRE((w.pad_high == w.pad_low || w.pad_high == w.pad_low + 1));
      }
    }
  }
}

TEST_CASE("literals round once, and every small float survives a round trip") {
  const auto through = [](sw_dtype dtype, double number) {
    return Tensor::from_doubles(dtype, {}, {number}).to_doubles()[0];
  };
  CHECK(through(SW_F16, 2049.0000001) == 2050);
  CHECK(through(SW_F16, 2049) == 2048);
  CHECK(through(SW_F16, 65519) == 65504);
  CHECK(through(SW_F16, 65520) == INFINITY);
  CHECK(through(SW_F16, 0x1.1p-25) == 0x1p-24);
  CHECK(through(SW_BF16, 1.005859375) == 1.0078125);
  CHECK(through(SW_F8E4M3FN, 464) == 448);
  CHECK(std::isnan(through(SW_F8E4M3FN, 465)));
  CHECK(through(SW_I8, -300) == -128);
  CHECK(through(SW_U8, -3) == 0);
  CHECK(through(SW_I64, 1e30) == 0x1p63);
  CHECK(through(SW_I32, NAN) == 0);

  const sw_dtype dtype = GENERATE(as<sw_dtype>(), SW_F16, SW_BF16, SW_F8E4M3FN, SW_F8E5M2);
  int changed = 0;
  for (uint32_t bits = 0; bits < 1U << sw_dtype_bits(dtype); ++bits) {
    double number = 0;
    uint32_t again = 0;
    sw_dtype_decode(dtype, &bits, 1, &number);
    sw_dtype_encode(dtype, &number, 1, &again);
    changed += again != bits && !std::isnan(number) ? 1 : 0;
  }
  CHECK(changed == 0);
}
