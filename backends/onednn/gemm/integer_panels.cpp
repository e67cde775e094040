// The 8-bit weights of panels.hpp.
#include <cstring>

#include "gemm/remainders.hpp"
#include "kernels/kernels.hpp"

namespace samewise::onednn {
namespace {

// By span, less one.
constexpr std::array trimmed_forms = {WeightSource::Form::trimmed_quads,
                                      WeightSource::Form::trimmed_octets};

// An 8-bit constant, minus its zero points.
class CentredWeights {
 public:
  CentredWeights(Plan& plan, const View& w, const std::vector<double>& zeros)
      : plan_(plan), w_(w), zeros_(zeros), data_(*plan.constants.source(w)) {}

  bool lie_within(int least, int most) const {
    const PanelLayout layout(w_, 1);
    std::atomic<bool> fit = true;
    layout.for_each_task(plan_.threads, [&](const PackTask& task) {
      Line low;
      Line high{};
      low.fill(255);
      for_each_word<1>(layout, task, [&](int64_t, const Line* line) {
#pragma omp simd
        for (int64_t c = 0; c < PackTask::widest; ++c) {
          const uint8_t byte = (*line)[c];
          low[c] = byte < low[c] ? byte : uint8_t{low[c]};
          high[c] = byte > high[c] ? byte : uint8_t{high[c]};
        }
      });
      const auto zero = zeros_of(layout, task);
      for (int64_t c = 0; c < task.columns; ++c) {
        if (low[c] - zero[c] < least || high[c] - zero[c] > most) fit = false;
      }
    });
    return fit;
  }

  // Words of `Part`s, and after them the sum of each column.
  template <class Part>
  SharedWeights packed(const WeightSource& source) const {
    const PanelLayout layout(w_, 4 / sizeof(Part));
    return plan_.device.share(source, {}, 4 * words_with_sums(layout), [&](std::byte* memory) {
      pack_all<Part>(layout, reinterpret_cast<uint32_t*>(memory));
      return true;
    });
  }

  // Quads, and after them their remainders. Null if those are so many that pairs are faster.
  SharedWeights trimmed() const {
    const PanelLayout layout(w_, 4);
    // The remainders' offsets are i32.
    if (layout.words() >= 1 << 28 || !lie_within(-128, 127)) return nullptr;
    std::vector<uint32_t> words(words_with_sums(layout));
    pack_all<int8_t>(layout, words.data());
    const auto share = [&](int64_t span) {
      return share_of_remainders(layout, words.data(), span);
    };
    // A remainder takes about as long as a line. Pairs take a third longer than quads, and two
    // lines at a time a sixth less.
    const double of_single_lines = share(1);
    if (of_single_lines > 0.3) return nullptr;
    const int64_t span = share(2) < of_single_lines + 0.15 ? 2 : 1;
    const std::vector<int32_t> remainders = take_remainders(layout, words.data(), span);
    const WeightSource source(plan_, w_, zeros_, trimmed_forms[span - 1]);
    const size_t size = 4 * (layout.words() + remainders.size());
    return plan_.device.share(source, {}, size, [&](std::byte* memory) {
      auto* to = reinterpret_cast<uint32_t*>(memory);
      std::ranges::copy(remainders, std::copy_n(words.data(), layout.words(), to));
      return true;
    });
  }

 private:
  static int64_t words_with_sums(const PanelLayout& layout) {
    return layout.words() + layout.groups * layout.columns;
  }

  template <class Part>
  void pack_all(const PanelLayout& layout, uint32_t* memory) const {
    layout.for_each_task(plan_.threads,
                         [&](const PackTask& task) { pack<Part>(layout, task, memory); });
  }

  // One term of a task's columns, as unsigned: a signed weight has 128 added. Zeros fill it up.
  using Line = std::array<uint8_t, PackTask::widest>;

  // With that added too.
  std::array<int16_t, PackTask::widest> zeros_of(const PanelLayout& layout,
                                                 const PackTask& task) const {
    std::array<int16_t, PackTask::widest> zero{};
    for (int64_t c = 0; c < task.columns; ++c) {
      const size_t channel = task.group * layout.columns + task.first + c;
      zero[c] = static_cast<int16_t>(zeros_[channel % zeros_.size()] + sign_bit_);
    }
    return zero;
  }

  template <class Part>
  void pack(const PanelLayout& layout, const PackTask& task, uint32_t* memory) const {
    constexpr int per_word = 4 / sizeof(Part);
    const auto zero = zeros_of(layout, task);
    const int64_t panels = divide_up(task.columns, layout.width);
    uint32_t* first = memory + layout.start_of(task);
    std::fill_n(first, panels * layout.panel_stride, 0);
    std::array<uint32_t, PackTask::widest> sums{};
    for_each_word<per_word>(layout, task, [&](int64_t word, const Line* lines) {
      Part parts[PackTask::widest * per_word];
#pragma omp simd
      for (int64_t c = 0; c < PackTask::widest; ++c) {
        int16_t sum = 0;
#pragma GCC unroll 4
        for (int i = 0; i < per_word; ++i) {
          const auto centred = static_cast<int16_t>(lines[i][c] - zero[c]);
          parts[c * per_word + i] = static_cast<Part>(centred);
          sum = static_cast<int16_t>(sum + centred);
        }
        sums[c] += sum;
      }
      for (int64_t panel = 0; panel < panels; ++panel) {
        std::memcpy(first + panel * layout.panel_stride + word * layout.width,
                    parts + panel * layout.width * per_word, layout.width * sizeof(uint32_t));
      }
    });
    std::copy_n(sums.data(), task.columns,
                memory + layout.words() + task.group * layout.columns + task.first);
  }

  // Calls visit(word, lines) for each `Count` terms. Zero points fill up the last word of a tap.
  template <int Count, class Visit>
  void for_each_word(const PanelLayout& layout, const PackTask& task, const Visit& visit) const {
    const uint8_t* corner = data_.get<uint8_t>() + w_.offset + task.group * w_.strides[0] +
                            task.first * w_.strides.back();
    const int64_t columns = task.columns;
    const int64_t step = w_.strides.back();
    const uint8_t sign_bit = sign_bit_;
    std::array<Line, Count> lines{};
    const auto zero = zeros_of(layout, task);
    int64_t term = 0;
    for (const int64_t tap : layout.tap_offsets) {
      for (int64_t i = 0; i < round_up(layout.terms, Count); ++i) {
        const uint8_t* from = corner + tap + std::min(i, layout.terms - 1) * w_.strides.end()[-2];
        uint8_t* line = lines[term % Count].data();
        if (i >= layout.terms) {
          std::copy_n(zero.data(), columns, line);
        } else if (step == 1) {
#pragma omp simd
          for (int64_t c = 0; c < columns; ++c) line[c] = from[c] ^ sign_bit;
        } else {
          for (int64_t c = 0; c < columns; ++c) line[c] = from[c * step] ^ sign_bit;
        }
        if (++term % Count == 0) visit(term / Count - 1, lines.data());
      }
    }
  }

  Plan& plan_;
  const View& w_;
  const std::vector<double>& zeros_;
  sdk::ConstantData data_;
  uint8_t sign_bit_ = is_signed(w_.dtype) ? 128 : 0;
};

int number_in(uint8_t byte, sw_dtype dtype) {
  return is_signed(dtype) ? static_cast<int8_t>(byte) : int{byte};
}

std::vector<double> zero_points(Plan& plan, const View& zero) {
  std::vector<double> zeros(zero.count());
  const auto* bytes = plan.constants.hold<uint8_t>(zero) + zero.offset;
  for (int64_t i = 0; i < zero.count(); ++i) {
    zeros[i] = number_in(bytes[i > 0 ? i * zero.strides[0] : 0], zero.dtype);
  }
  return zeros;
}

}  // namespace

IntegerPanels integer_panels(Plan& plan, const View& w, const View& zero, bool wants_quads) {
  const std::vector<double> zeros = zero_points(plan, zero);
  const WeightSource as_quads(plan, w, zeros, WeightSource::Form::quads);
  const WeightSource as_pairs(plan, w, zeros, WeightSource::Form::pairs);
  SharedWeights weights = wants_quads ? plan.device.held(as_quads) : nullptr;
  // If pairs are cached, quads may have been tried already.
  if (!weights) weights = plan.device.held(as_pairs);
  if (!weights) {
    const CentredWeights centred(plan, w, zeros);
    const auto largest = static_cast<int>(tile_kernels().largest_quad_weight);
    weights = wants_quads && centred.lie_within(-largest, std::min(largest, 127))
                  ? centred.packed<int8_t>(as_quads)
                  : centred.packed<int16_t>(as_pairs);
  }
  const bool has_quads = weights->source.form == WeightSource::Form::quads;
  const PanelLayout layout(w, has_quads ? 4 : 2);
  return {has_quads ? Arithmetic::quads : Arithmetic::pairs, view_of(plan, weights, layout),
          plan.constant(SW_I32, layout.groups * layout.columns,
                        weights->elements.get() + layout.words() * sizeof(int32_t), weights)};
}

ByteWeights byte_weights(Plan& plan, const View& w, const View& zero) {
  const ByteKernels& kernels = byte_kernels();
  if (!kernels.has_vnni()) {
    const std::vector<double> zeros = zero_points(plan, zero);
    const auto held = [&](WeightSource::Form form) {
      return plan.device.held({plan, w, zeros, form});
    };
    SharedWeights weights = held(trimmed_forms[0]);
    if (!weights) weights = held(trimmed_forms[1]);
    if (!weights && !held(WeightSource::Form::pairs))
      weights = CentredWeights(plan, w, zeros).trimmed();
    if (weights) {
      const PanelLayout layout(w, 4);
      return {
          Arithmetic::quads, view_of(plan, weights, layout),
          weights->source.form == trimmed_forms[0] ? kernels.trimmed_quads : kernels.trimmed_octets,
          reinterpret_cast<const int32_t*>(weights->elements.get()) + layout.words()};
    }
  }
  const IntegerPanels packed = integer_panels(plan, w, zero, kernels.has_vnni());
  return {packed.arithmetic, packed.panels,
          packed.arithmetic == Arithmetic::quads ? kernels.quads : kernels.pairs};
}

ByteWeights depthwise_weights(Plan& plan, const View& w, const View& zero) {
  const int64_t channels = w.shape[0] * w.shape[1];
  const int64_t taps = w.count() / channels;
  std::vector<uint8_t> bytes(w.count());
  const sdk::ConstantData data(*plan.constants.source(w));
  copy_strided(1, w.shape, data.get<uint8_t>() + w.offset, w.strides, bytes.data(),
               strides_in_order(w.shape, row_major(w.rank())), 1);
  const std::vector<double> zeros = zero_points(plan, zero);
  std::vector<int> centred(bytes.size());
  for (size_t i = 0; i < bytes.size(); ++i) {
    centred[i] = number_in(bytes[i], w.dtype) - static_cast<int>(zeros[i / taps % zeros.size()]);
  }
  const auto [least, most] = std::ranges::minmax(centred);
  const bool has_quads = byte_kernels().has_vnni() && least >= -128 && most <= 127;
  const int64_t per_word = has_quads ? 4 : 2;
  const int64_t bits = 32 / per_word;
  const Ints shape = {divide_up(taps, per_word), round_up(channels, ByteRows::column_padding)};
  std::vector<uint32_t> words(sdk::element_count(shape));
  for (int64_t channel = 0; channel < channels; ++channel) {
    uint32_t* column = words.data() + byte_kernels().depthwise_place(channel);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const uint32_t part = centred[channel * taps + tap] & ((1U << bits) - 1);
      column[tap / per_word * shape[1]] |= part << (tap % per_word * bits);
    }
  }
  return {Arithmetic::channels, plan.reshape(plan.constant(SW_U32, std::move(words)), shape),
          has_quads ? byte_kernels().depthwise_quads : byte_kernels().depthwise_pairs};
}

View variable_quads(Plan& plan, const View& given) {
  const View w = given.strides.back() == 1 ? given : plan.dense(given);
  const PanelLayout layout(w, 4);
  View panels = plan.allocate(SW_U32, layout.shape());
  const uint8_t sign_bit = is_signed(w.dtype) ? 0 : 128;
  const auto pack = [=](const RunContext& ctx, const PackTask& task) {
    const uint8_t* corner = ctx.at<uint8_t>(w) + task.group * w.strides[0] + task.first;
    auto* first = reinterpret_cast<uint8_t*>(ctx.at<uint32_t>(panels) + layout.start_of(task));
    for (int64_t column = 0; column < task.columns; column += layout.width) {
      const int64_t count = std::min(layout.width, task.columns - column);
      for (int64_t line = 0; line < layout.lines; ++line) {
        const auto row = [&](int64_t i) {
          return corner + std::min(4 * line + i, layout.terms - 1) * w.strides[1] + column;
        };
        interleave_bytes(
            {row(0), row(1), row(2), row(3)}, sign_bit, count,
            first + 4 * (column / layout.width * layout.panel_stride + line * layout.width));
      }
    }
  };
  const auto run = [=](const RunContext& ctx) {
    layout.for_each_task(ctx.threads, [&](const PackTask& task) { pack(ctx, task); });
  };
  plan.add({.name = "pack", .reads = {w}, .writes = {panels}, .run = run});
  return panels;
}

std::optional<int> unsigned_scalar(Plan& plan, const View& x) {
  if (!plan.is_constant(x) || x.element_size() != 1 || x.distinct_count() != 1) return std::nullopt;
  return plan.constants.hold<uint8_t>(x)[x.offset] ^ (is_signed(x.dtype) ? 128 : 0);
}

}  // namespace samewise::onednn
