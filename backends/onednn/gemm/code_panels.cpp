#include "gemm/code_panels.hpp"

#include <bit>

#include "dnnl/device_state.hpp"
#include "lower/chain.hpp"

namespace samewise::onednn {
namespace {

// The transposes of runs of a dense matrix's rows. `element(i)` reads the matrix.
template <class T, class Read>
void fill_code_panels(const Ints& shape, const Read& element, std::byte* memory, uint64_t threads) {
  const int64_t width = packed_kernels().panel_width;
  const int64_t lines = shape[1];
  parallel_ranges(threads, divide_up(shape[0], width), width * lines,
                  [&](int64_t begin, int64_t end, uint32_t) {
                    for (int64_t row = begin * width; row < end * width; ++row) {
                      T* to =
                          reinterpret_cast<T*>(memory) + row / width * width * lines + row % width;
                      for (int64_t line = 0; line < lines; ++line) {
                        to[line * width] = row < shape[0] ? element(row * lines + line) : T{0};
                      }
                    }
                  });
}

// From bytes at any address.
template <class T>
void copy_code_panels(const Ints& shape, const std::byte* from, std::byte* memory,
                      uint64_t threads) {
  const auto element = [from](int64_t i) {
    T value;
    std::memcpy(&value, from + i * sizeof(T), sizeof(T));
    return value;
  };
  fill_code_panels<T>(shape, element, memory, threads);
}

Ints code_panels_shape(const Ints& matrix) {
  const int64_t width = packed_kernels().panel_width;
  return {divide_up(matrix[0], width), matrix[1] * width};
}

std::optional<View> shared_panels(Plan& plan, const WeightSource& source, sw_dtype dtype,
                                  const Ints& matrix, const DeviceState::Packer& packer) {
  const Ints shape = code_panels_shape(matrix);
  const int64_t count = shape[0] * shape[1];
  const SharedWeights weights =
      plan.device.share(source, {}, count * sdk::element_size(dtype), packer);
  if (!weights) return std::nullopt;
  return plan.reshape(plan.constant(dtype, count, weights->elements.get(), weights), shape);
}

// The panels of a view whose rows are taken as elements of the type T, which is `dtype`.
template <class T>
View panels_of(Plan& plan, const View& given, sw_dtype dtype, WeightSource::Form form) {
  const Ints matrix = {given.shape[0],
                       given.count() / given.shape[0] * given.element_size() / int64_t{sizeof(T)}};
  if (!plan.is_constant(given)) {
    const View from = plan.dense(given);
    View panels = plan.allocate(dtype, code_panels_shape(matrix));
    const auto run = [=](const RunContext& ctx) {
      copy_code_panels<T>(matrix, ctx.at(from), ctx.at(panels), ctx.threads);
    };
    plan.add({.name = "pack", .reads = {from}, .writes = {panels}, .run = run});
    return panels;
  }
  const auto packer = [&](std::byte* memory) {
    const sdk::ConstantData data(*plan.constants.source(given));
    const std::byte* from = data.get<std::byte>() + given.offset;
    std::vector<std::byte> dense(given.is_dense() ? 0 : given.count());
    if (!dense.empty()) {
      copy_strided(1, given.shape, from, given.strides, dense.data(),
                   strides_in_order(given.shape, row_major(given.rank())), plan.threads);
    }
    copy_code_panels<T>(matrix, dense.empty() ? from : dense.data(), memory, plan.threads);
    return true;
  };
  return shared_panels(plan, {plan, given, {}, form}, dtype, matrix, packer).value();
}

// The scales of weights that were bf16 mostly are bf16 too, and then a tenth less is read.
View scale_panels(Plan& plan, const View& given) {
  using Form = WeightSource::Form;
  if (!plan.is_constant(given))
    return panels_of<float>(plan, converted(plan, given, SW_F32), SW_F32, Form::scales);
  std::vector<uint32_t> bits;
  const auto read = [&] {
    if (!bits.empty()) return;
    bits.resize(given.count());
    plan.read_constant(given, {0, 1}, reinterpret_cast<float*>(bits.data()));
  };
  const auto as_bf16 = [&](std::byte* memory) {
    read();
    if (std::ranges::any_of(bits, [](uint32_t word) { return (word & 0xFFFFU) != 0; }))
      return false;
    const auto upper_half = [&](int64_t i) { return static_cast<uint16_t>(bits[i] >> 16U); };
    fill_code_panels<uint16_t>(given.shape, upper_half, memory, plan.threads);
    return true;
  };
  const auto as_f32 = [&](std::byte* memory) {
    read();
    fill_code_panels<uint32_t>(
        given.shape, [&](int64_t i) { return bits[i]; }, memory, plan.threads);
    return true;
  };
  const WeightSource wide(plan, given, {}, Form::scales);
  if (!plan.device.held(wide)) {
    const WeightSource narrow(plan, given, {}, Form::bf16_scales);
    if (auto panels = shared_panels(plan, narrow, SW_BF16, given.shape, as_bf16)) return *panels;
  }
  return shared_panels(plan, wide, SW_F32, given.shape, as_f32).value();
}

}  // namespace

CodePanels::CodePanels(Plan& plan, const Node& node, const Views& in)
    : bits(node.integer("bits")),
      block(in[1].shape[2] * 8 / bits),
      blocks(in[1].shape[1]),
      codes(panels_of<uint32_t>(plan, in[1], SW_U32, WeightSource::Form::codes)),
      scales(scale_panels(plan, in[2])),
      zero_points(in[3].distinct_count() == 1
                      ? in[3].permuted({})
                      : panels_of<uint8_t>(plan, in[3], SW_U8, WeightSource::Form::zero_points)) {}

CodePanel CodePanels::at(const RunContext& ctx, int64_t panel) const {
  const auto start = [&](const View& view) {
    return ctx.at<uint8_t>(view) + panel * view.shape[1] * view.element_size();
  };
  const bool shares_zero = zero_points.rank() == 0;
  return {.bits = bits,
          .block = block,
          .blocks = blocks,
          .codes = reinterpret_cast<const uint32_t*>(start(codes)),
          .scales = start(scales),
          .has_bf16_scales = scales.dtype == SW_BF16,
          .zero_points = shares_zero ? nullptr : start(zero_points),
          .zero_point = shares_zero ? *ctx.at<uint8_t>(zero_points) : 0};
}

}  // namespace samewise::onednn
