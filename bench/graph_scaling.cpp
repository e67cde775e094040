// The processor time that graphs of several forms take to build, differentiate and compile, at one
// size and at ten times that. It works on a small stack, which any recursion over the nodes would
// overflow, and fails unless each graph gives the value and the gradient that its form implies.
// usage: graph_scaling [NODES [FORM]]
#include <pthread.h>

#include <cstdio>
#include <ctime>
#include <samewise/onnx/session.hpp>
#include <samewise/samewise.hpp>

using namespace samewise;

namespace {

// Every input is a 2x2 matrix of ones, so all arithmetic is on small integers, and exact.
struct Built {
  Value y;
  float element;   // Of y.
  float gradient;  // Of the sum of y, by an element of x.
};

Value matrix_input(const Value& x) { return x.graph().input("", SW_F32, {2, 2}); }
float even_is_positive(int count) { return count % 2 == 0 ? 1.0F : -1.0F; }

Built chain(const Value& x, int nodes, Values& /*weights*/) {
  Value y = x;
  for (int i = 0; i < nodes; ++i) y = -y;
  return {y, even_is_positive(nodes), even_is_positive(nodes)};
}

// Each activation lives until the way back reaches it, and each weight is an input and an output.
Built layers(const Value& x, int nodes, Values& weights) {
  Value y = x;
  for (int i = 0; i < nodes / 4; ++i) {
    const Value w = weights.emplace_back(matrix_input(x));
    y = relu(matmul(y, w) - y * w);
  }
  return {y, 1, 1};
}

// All nodes read x, and one reads them all.
Built fan(const Value& x, int nodes, Values& /*weights*/) {
  Values parts;
  for (int i = 0; i < nodes; ++i) parts.push_back(x * x);
  const auto count = static_cast<float>(nodes);
  return {sum(reshape(concat(parts, 0), {nodes, 2, 2}), {0}), count, 2 * count};
}

// A chain of views, each of which is also read by a product.
Built views(const Value& x, int nodes, Values& /*weights*/) {
  Value view = x;
  Value y = x;
  const Value ones = stop_gradient(x);
  const int count = nodes / 3;
  for (int i = 0; i < count; ++i) {
    view = transpose(view, {1, 0});
    y = y + matmul(view, ones);
  }
  return {y, static_cast<float>(1 + 2 * count), static_cast<float>(1 + 2 * count)};
}

Built constants(const Value& x, int nodes, Values& /*weights*/) {
  const Value one = x.graph().constant(Tensor::of<float>({2, 2}, {1, 1, 1, 1}));
  Value factor = one;
  for (int i = 1; i < nodes; ++i) factor = factor + one;
  return {x * factor, static_cast<float>(nodes), static_cast<float>(nodes)};
}

Built loops(const Value& x, int nodes, Values& /*weights*/) {
  Value y = x;
  const auto step = [](const Values& carried, const Values&) { return Scanned{{-carried[0]}}; };
  for (int i = 0; i < nodes / 3; ++i) y = scan({y}, {}, step, {.length = 2}).carried[0];
  return {y, 1, 1};
}

struct Form {
  const char* name;
  Built (*build)(const Value& x, int nodes, Values& weights);
};

constexpr Form forms[] = {{"chain", chain}, {"layers", layers},       {"fan", fan},
                          {"views", views}, {"constants", constants}, {"loops", loops}};

using Names = std::vector<std::string>;
using Times = std::vector<std::pair<std::string, double>>;

void note_time(Times& times, const std::string& stage, const std::function<void()>& work) {
  const std::clock_t start = std::clock();
  work();
  times.emplace_back(stage, 1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
}

void expect(const Tensor& got, float element, const std::string& what) {
  if (got.to_vector<float>() == std::vector<float>(4, element)) return;
  throw std::runtime_error(what + " is " + std::to_string(got.to_vector<float>()[0]) + ", not " +
                           std::to_string(element));
}

Tensor ones() { return Tensor::of<float>({2, 2}, {1, 1, 1, 1}); }

Times time_form(const Context& context, const Form& form, int nodes) {
  Times times;
  const Graph graph;
  Values weights = {graph.input("x", SW_F32, {2, 2})};
  Built built;
  note_time(times, "build", [&] { built = form.build(Value(weights[0]), nodes, weights); });
  graph.output("y", built.y);
  note_time(times, "gradient", [&] {
    for (const Value& gradient : grad(built.y, weights)) graph.output("", gradient);
  });
  for (const Names& backends : {Names{"reference"}, {"onednn"}, {"openblas", "onednn"}}) {
    const std::string stage = "compile, " + backends[0] + (backends.size() > 1 ? " first" : "");
    const CompileOptions options{.devices = context.open_all(backends), .max_threads = 1};
    Executable executable;
    note_time(times, stage, [&] { executable = Executable(context, graph, options); });
    const Tensors outputs = executable.run(Stream(1), Tensors(weights.size(), ones()));
    expect(outputs[0], built.element, form.name + (" on " + backends[0]));
    expect(outputs[1], built.gradient, form.name + ("'s gradient on " + backends[0]));
  }
  return times;
}

// The file lists its nodes from the last to the first.
Times time_onnx(const Context& context, int nodes) {
  const auto name = [](int index) { return "t" + std::to_string(index); };
  onnx::Definition definition{.opset = 18,
                              .inputs = {onnx::Port::fixed(name(0), SW_F32, {2, 2})},
                              .outputs = {onnx::Port::fixed(name(nodes), SW_F32, {2, 2})}};
  for (int i = nodes; i > 0; --i) definition.nodes.push_back({"Neg", {name(i - 1)}, {name(i)}});
  const std::string file = onnx::serialize(definition);
  Times times;
  std::optional<onnx::Model> model;
  note_time(times, "load", [&] { model = onnx::Model::parse(file, "chain"); });
  const onnx::Session session(context, *model, {.devices = {context.open("onednn")}});
  note_time(times, "first run", [&] {
    expect(session.run(Stream(1), {ones()})[0], even_is_positive(nodes), "the ONNX chain");
  });
  return times;
}

void show(const char* form, int nodes, const std::function<Times(int)>& measure) {
  measure(10);  // Loads the plugins.
  const Times small = measure(nodes / 10);
  const Times large = measure(nodes);
  for (size_t i = 0; i < large.size(); ++i) {
    std::printf("%-10s %-24s %9.1f %9.1f %7.1f\n", form, large[i].first.c_str(), small[i].second,
                large[i].second, large[i].second / small[i].second);
  }
  std::fflush(stdout);
}

void measure_all(const Names& arguments) {
  const int nodes = arguments.size() > 1 ? std::stoi(arguments[1]) : 100000;
  const auto is_wanted = [&](const char* form) {
    return arguments.size() < 3 || arguments[2] == form;
  };
  const Context context;
  std::printf("%-35s %9d %9d %7s\n", "Milliseconds, for nodes:", nodes / 10, nodes, "ratio");
  for (const Form& form : forms) {
    if (!is_wanted(form.name)) continue;
    show(form.name, nodes, [&](int count) { return time_form(context, form, count); });
  }
  if (is_wanted("onnx")) show("onnx", nodes, [&](int count) { return time_onnx(context, count); });
}

// Gives null, or else its argument for a failure.
void* on_small_stack(void* arguments) {
  try {
    measure_all(*static_cast<const Names*>(arguments));
    return nullptr;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "graph_scaling: %s\n", error.what());
    return arguments;
  }
}

}  // namespace

int main(int count, char** texts) {
  Names arguments(texts, texts + count);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{128} << 10U);
  pthread_t thread{};
  void* failure = &arguments;
  if (pthread_create(&thread, &attributes, on_small_stack, &arguments) == 0) {
    pthread_join(thread, &failure);
  }
  return failure == nullptr ? 0 : 1;
}
