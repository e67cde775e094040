// A large f32 matmul through a backend, against a direct call of that backend's library.
//
// usage: matmul_overhead [SIZE [THREADS [ROUNDS]]]
// The two take turns, and the ratio is the median over the rounds, so drift in the machine's speed
// cancels. Above 1, the backend is the faster.
#include <cblas.h>
#include <omp.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <dnnl.hpp>
#include <random>
#include <samewise/samewise.hpp>

namespace sw = samewise;

namespace {

using Call = std::function<void()>;

struct Problem {
  int size;
  int threads;
  int rounds;
  sw::Tensor a, b, direct_result, backend_result;
};

sw::Tensor random_matrix(int size, unsigned seed) {
  const sw::Tensor matrix = sw::Tensor::empty(SW_F32, {size, size});
  std::mt19937 random(seed);
  for (float& x : matrix.elements<float>()) x = std::normal_distribution<float>()(random);
  return matrix;
}

float* floats(const sw::Tensor& tensor) { return static_cast<float*>(tensor.data()); }

Call through_backend(const Problem& p, const std::string& backend, bool is_b_constant) {
  const sw::Context context;
  const sw::Graph g;
  const sw::Value a = g.input("a", SW_F32, p.a.shape());
  g.output("y", sw::matmul(a, is_b_constant ? g.constant(p.b) : g.input("b", SW_F32, p.b.shape())));
  return [executable = sw::Executable(context, g, {.devices = {context.open(backend)}}),
          stream = sw::Stream(p.threads),
          inputs = is_b_constant ? sw::Tensors{p.a} : sw::Tensors{p.a, p.b},
          outputs = sw::Tensors{p.backend_result}]() mutable {
    executable.run(stream, inputs, outputs);
  };
}

Call direct_openblas(const Problem& p) {
  return [&p, n = p.size] {
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, floats(p.a), n, floats(p.b),
                n, 0, floats(p.direct_result), n);
  };
}

// A constant b is packed beforehand, in the layout that oneDNN likes best.
Call direct_onednn(const Problem& p, bool is_b_constant) {
  using Tag = dnnl::memory::format_tag;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  const auto square = [&](Tag tag) {
    return dnnl::memory::desc({p.size, p.size}, dnnl::memory::data_type::f32, tag);
  };
  const auto over = [&](const sw::Tensor& tensor) {
    return dnnl::memory(square(Tag::ab), engine, tensor.data());
  };
  const dnnl::matmul::primitive_desc chosen(
      engine, square(Tag::ab), square(is_b_constant ? Tag::any : Tag::ab), square(Tag::ab));
  dnnl::memory b = over(p.b);
  if (is_b_constant) {
    dnnl::memory packed(chosen.weights_desc(), engine);
    dnnl::reorder(b, packed).execute(stream, b, packed);
    b = packed;
  }
  const std::unordered_map<int, dnnl::memory> arguments = {
      {DNNL_ARG_SRC, over(p.a)}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, over(p.direct_result)}};
  return [engine, stream, arguments, primitive = dnnl::matmul(chosen)]() mutable {
    primitive.execute(stream, arguments);
    stream.wait();
  };
}

double seconds_of(const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void compare(const Problem& p, const char* label, const Call& backend, const Call& direct) {
  std::ranges::fill(p.backend_result.elements<float>(), NAN);
  backend();
  direct();
  if (!std::ranges::equal(p.backend_result.elements<float>(), p.direct_result.elements<float>(),
                          [&](float x, float y) { return std::abs(x - y) <= 1e-5 * p.size; })) {
    throw std::runtime_error(std::string(label) + ": the two results differ");
  }
  std::vector<double> ours, theirs, ratios;
  for (int round = 0; round < p.rounds; ++round) {
    if (round % 2 == 0) theirs.push_back(seconds_of(direct));
    ours.push_back(seconds_of(backend));
    if (round % 2 == 1) theirs.push_back(seconds_of(direct));
    ratios.push_back(theirs.back() / ours.back());
  }
  const double gflop = 2e-9 * p.size * p.size * p.size;
  std::printf("%-20s %9.1f %9.1f %7.3f\n", label, gflop / median(ours), gflop / median(theirs),
              median(ratios));
}

}  // namespace

int main(int count, char** arguments) try {
  const auto argument = [&](int index, int usual) {
    const int number = index < count ? std::stoi(arguments[index]) : usual;
    if (number < 1) throw std::invalid_argument("each number is at least 1");
    return number;
  };
  const int size = argument(1, 2048);
  const Problem p{size,
                  argument(2, omp_get_max_threads()),
                  argument(3, 21),
                  random_matrix(size, 1),
                  random_matrix(size, 2),
                  sw::Tensor::empty(SW_F32, {size, size}),
                  sw::Tensor::empty(SW_F32, {size, size})};
  omp_set_num_threads(p.threads);
  std::printf("f32 matmul of size %d on %d threads, in GFLOP/s\n%-20s %9s %9s %7s\n", size,
              p.threads, "", "backend", "direct", "ratio");
  compare(p, "openblas", through_backend(p, "openblas", false), direct_openblas(p));
  compare(p, "onednn", through_backend(p, "onednn", false), direct_onednn(p, false));
  compare(p, "onednn, constant b", through_backend(p, "onednn", true), direct_onednn(p, true));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\nusage: matmul_overhead [SIZE [THREADS [ROUNDS]]]\n", error.what());
  return 2;
}
