#include "products/panels.hpp"

#include <cfloat>
#include <cmath>

#include "library/library.hpp"
#include "plan/chain.hpp"

namespace samewise::onednn {
namespace {

using Form = WeightSource::Form;

// The weights of some columns of one group, which one thread packs.
struct Share {
  static constexpr int64_t widest = 64;

  int64_t group, first, columns;
};

struct PanelLayout {
  int64_t width = tile_kernels().panel_width;
  int64_t groups, terms, columns, lines, panels, panel_stride;
  Ints tap_offsets = {0};

  PanelLayout(const View& w, int64_t per_word)
      : groups(w.shape[0]),
        terms(w.shape.end()[-2]),
        columns(w.shape.back()),
        lines(w.count() / groups / columns / per_word),
        panels(divide_up(columns, width)),
        // oneDNN's blocks of 16 lines, so that it can read the same copy.
        panel_stride((w.rank() == 3 ? round_up(lines, 16) : lines) * width) {
    for (int64_t axis = 1; axis < w.rank() - 2; ++axis) {
      Ints longer;
      for (const int64_t offset : tap_offsets) {
        for (int64_t i = 0; i < w.shape[axis]; ++i) longer.push_back(offset + i * w.strides[axis]);
      }
      tap_offsets = std::move(longer);
    }
  }

  Ints shape() const { return {groups, panels, panel_stride}; }
  int64_t words() const { return groups * panels * panel_stride; }
  int64_t start_of(const Share& share) const {
    return (share.group * panels + share.first / width) * panel_stride;
  }

  template <class Visit>
  void for_each_share(uint64_t threads, const Visit& visit) const {
    constexpr int64_t most = Share::widest;
    const int64_t across = divide_up(columns, most);
    spread(threads, groups * across, lines * most, [&](int64_t begin, int64_t end, uint32_t) {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t first = item % across * most;
        visit(Share{item / across, first, std::min(most, columns - first)});
      }
    });
  }
};

// Fails if a product is not finite, or if a normal weight becomes subnormal.
bool scale_panel(float* panel, int64_t lines, int64_t width, const double* scale, int64_t columns) {
  int unsafe = 0;
  for (float* line = panel; line < panel + lines * width; line += width) {
#pragma omp simd reduction(| : unsafe)
    for (int64_t c = 0; c < columns; ++c) {
      const auto product = static_cast<float>(line[c] * scale[c]);
      unsafe |= int{!(std::abs(product) <= FLT_MAX)} |
                (int{std::abs(product) < FLT_MIN} & int{std::abs(line[c]) >= FLT_MIN} &
                 int{scale[c] != 0});
      line[c] = product;
    }
  }
  return unsafe == 0;
}

// `from` is the first element of `w`, and `panel` the share's first.
bool pack_share(const View& w, const PanelLayout& layout, const float* from,
                const std::vector<double>& scale, const Share& share, float* panel) {
  const float* corner = from + share.group * w.strides[0] + share.first * w.strides.back();
  for (int64_t tap = 0; tap < std::ssize(layout.tap_offsets); ++tap) {
    pack_lines(corner + layout.tap_offsets[tap], {w.strides.end()[-2], w.strides.back()},
               layout.terms, share.columns, panel + tap * layout.terms * layout.width,
               layout.panel_stride);
  }
  for (int64_t c = 0; c < share.columns; c += layout.width, panel += layout.panel_stride) {
    std::fill(panel + layout.lines * layout.width, panel + layout.panel_stride, 0.0F);
    if (scale.empty()) continue;
    const size_t channel = (share.group * layout.columns + share.first + c) % scale.size();
    if (!scale_panel(panel, layout.lines, layout.width, &scale[channel],
                     std::min(layout.width, share.columns - c))) {
      return false;
    }
  }
  return true;
}

bool pack_floats(const View& w, const PanelLayout& layout, const float* from,
                 const std::vector<double>& scale, float* to, uint64_t threads) {
  std::atomic<bool> safe = true;
  layout.for_each_share(threads, [&](const Share& share) {
    if (!pack_share(w, layout, from, scale, share, to + layout.start_of(share))) safe = false;
  });
  return safe;
}

// Two lines of f32 become one line of bf16 pairs.
bool pack_bf16(const View& w, const float* from, const std::vector<double>& scale, uint32_t* to,
               uint64_t threads) {
  const PanelLayout wide(w, 1);
  const PanelLayout narrow(w, 2);
  const Kernel round = vector_kernels().fused(FusedOp::bf16_operand);
  const int64_t width = wide.width;
  std::atomic<bool> safe = true;
  wide.for_each_share(threads, [&](const Share& share) {
    const int64_t panels = divide_up(share.columns, width);
    const auto floats = std::make_unique_for_overwrite<float[]>(panels * wide.panel_stride);
    if (!pack_share(w, wide, from, scale, share, floats.get())) {
      safe = false;
      return;
    }
    for (int64_t panel = 0; panel < panels; ++panel) {
      uint32_t* words = to + narrow.start_of(share) + panel * narrow.panel_stride;
      for (int64_t line = 0; line < narrow.lines; ++line) {
        uint16_t halves[2 * Share::widest];
        round(&floats[panel * wide.panel_stride + 2 * line * width], nullptr, nullptr, halves,
              2 * width);
#pragma omp simd
        for (int64_t c = 0; c < width; ++c) {
          words[line * width + c] = halves[c] | uint32_t{halves[width + c]} << 16U;
        }
      }
      std::fill(words + narrow.lines * width, words + narrow.panel_stride, 0);
    }
  });
  return safe;
}

// Empty unless oneDNN has a name for the layout.
Desc panels_desc(const View& w) {
  using Tag = dnnl::memory::format_tag;
  const int64_t width = tile_kernels().panel_width;
  if (w.rank() != 3 || (width != 16 && width != 64)) return {};
  return {dims_of(w.shape), dnnl::memory::data_type::f32,
          width == 16 ? Tag::aCB16b16c : Tag::aCB16b64c};
}

View view_of(Plan& plan, const SharedWeights& weights, const PanelLayout& layout) {
  return plan.reshape(plan.constant(SW_U32, layout.words(), weights->elements.get(), weights),
                      layout.shape());
}

int byte_value(uint8_t byte, int sign_bit) { return (byte ^ sign_bit) - sign_bit; }

// An 8-bit constant, less its zero points.
class CentredWeights {
 public:
  CentredWeights(Plan& plan, const View& w, const std::vector<double>& zeros)
      : plan_(plan), w_(w), zeros_(zeros), data_(*plan.source_of(w)) {}

  bool lie_within(int least, int most) const {
    std::atomic<bool> fit = true;
    for_each_line({w_, 1}, [&](const Share& share, int64_t, const int16_t* line) {
      int16_t outside = 0;
#pragma omp simd reduction(| : outside)
      for (int64_t c = 0; c < share.columns; ++c) outside |= (line[c] - least) | (most - line[c]);
      if (outside < 0) fit.store(false, std::memory_order_relaxed);
    });
    return fit;
  }

  // Words of `Part`s, and after them the sum of each column.
  template <class Part>
  SharedWeights packed(const WeightSource& source) const {
    constexpr int64_t per_word = 4 / sizeof(Part);
    const PanelLayout layout(w_, per_word);
    const size_t size = (layout.words() + layout.groups * layout.columns) * sizeof(int32_t);
    return plan_.library.share(source, {}, size, [&](std::byte* memory) {
      std::memset(memory, 0, size);
      for_each_line(layout, [&](const Share& share, int64_t term, const int16_t* line) {
        auto* sums = reinterpret_cast<uint32_t*>(memory) + layout.words() +
                     share.group * layout.columns + share.first;
        const int64_t columns = share.columns;
        const int64_t width = layout.width;
#pragma omp simd
        for (int64_t c = 0; c < columns; ++c) sums[c] += line[c];
        auto* parts = reinterpret_cast<Part*>(memory) + term % per_word +
                      (layout.start_of(share) + term / per_word * width) * per_word;
        for (int64_t c = 0; c < columns; c += width, parts += layout.panel_stride * per_word) {
#pragma GCC unroll 8
          for (int64_t i = 0; i < width; ++i) parts[i * per_word] = static_cast<Part>(line[c + i]);
        }
      });
      return true;
    });
  }

 private:
  // Calls visit(share, term, line) for each term of each share. Zeros fill up the line.
  template <class Visit>
  void for_each_line(const PanelLayout& layout, const Visit& visit) const {
    const int sign_bit = is_signed(w_.dtype) ? 128 : 0;
    layout.for_each_share(plan_.threads, [&](const Share& share) {
      const int64_t columns = share.columns;
      std::array<int16_t, Share::widest> zero{};
      std::array<int16_t, Share::widest> line{};
      std::array<uint8_t, Share::widest> bytes{};
      for (int64_t c = 0; c < columns; ++c) {
        const size_t channel = share.group * layout.columns + share.first + c;
        zero[c] = static_cast<int16_t>(zeros_[channel % zeros_.size()]);
      }
      const uint8_t* corner = data_.get<uint8_t>() + w_.offset + share.group * w_.strides[0] +
                              share.first * w_.strides.back();
      int64_t term = 0;
      for (const int64_t tap : layout.tap_offsets) {
        for (int64_t i = 0; i < layout.terms; ++i) {
          copy_tile(1, corner + tap + i * w_.strides.end()[-2], {0, w_.strides.back()},
                    bytes.data(), {0, 1}, 1, columns);
#pragma omp simd
          for (int64_t c = 0; c < columns; ++c) {
            line[c] = static_cast<int16_t>(byte_value(bytes[c], sign_bit) - zero[c]);
          }
          visit(share, term++, line.data());
        }
      }
    });
  }

  Plan& plan_;
  const View& w_;
  const std::vector<double>& zeros_;
  sdk::ConstantData data_;
};

}  // namespace

void pack_lines(const float* from, Pitch pitch, int64_t lines, int64_t columns, float* to,
                int64_t panel_stride) {
  const int64_t width = tile_kernels().panel_width;
  if (columns % width != 0) std::fill_n(to + columns / width * panel_stride, lines * width, 0.0F);
  // A few lines at a time, so that the source is read while its pages are in the TLB.
  constexpr int64_t at_once = 32;
  for (int64_t line = 0; line < lines; line += at_once) {
    for (int64_t c = 0; c < columns; c += width) {
      copy_tile(sizeof(float), from + line * pitch.row + c * pitch.column, pitch,
                to + c / width * panel_stride + line * width, {width, 1},
                std::min(at_once, lines - line), std::min(width, columns - c));
    }
  }
}

std::optional<View> float_panels(Plan& plan, Arithmetic arithmetic, const View& w,
                                 const std::vector<double>& scale) {
  if (plan.source_of(w) == nullptr) {
    const View wide = converted(plan, w, SW_F32);
    const PanelLayout layout(wide, 1);
    View panels = plan.allocate(SW_F32, layout.shape());
    const auto run = [=](const Frame& frame) {
      pack_floats(wide, layout, frame.at<float>(wide), {}, frame.at<float>(panels), frame.threads);
    };
    plan.add({.name = "pack", .reads = {wide}, .writes = {panels}, .run = run});
    return panels;
  }
  const auto packer = [&](std::byte* memory) {
    auto* to = reinterpret_cast<float*>(memory);
    if (w.dtype == SW_F32) {
      const sdk::ConstantData data(*plan.source_of(w));
      const float* from = data.get<float>() + w.offset;
      return is_bf16(arithmetic)
                 ? pack_bf16(w, from, scale, reinterpret_cast<uint32_t*>(memory), plan.threads)
                 : pack_floats(w, {w, 1}, from, scale, to, plan.threads);
    }
    View wide = w;
    wide.strides = strides_in_order(w.shape, w.order());
    std::vector<float> elements(w.count());
    plan.read_constant(w, w.order(), elements.data());
    return pack_floats(wide, {wide, 1}, elements.data(), scale, to, plan.threads);
  };
  const PanelLayout layout(w, is_bf16(arithmetic) ? 2 : 1);
  const Desc desc = is_bf16(arithmetic) ? Desc() : panels_desc(w);
  const Form form = is_bf16(arithmetic) ? Form::bf16
                    : desc.is_zero()    ? Form::floats
                                        : Form::described;
  const SharedWeights weights =
      plan.library.share({plan, w, scale, form}, desc, layout.words() * sizeof(float), packer);
  if (!weights) return std::nullopt;
  return view_of(plan, weights, layout);
}

bool needs_second_copy(const Plan& plan, const View& w, const std::vector<double>& scale) {
  const SharedWeights held = plan.library.held({plan, w, scale});
  return held && held->desc != panels_desc(w);
}

IntegerPanels integer_panels(Plan& plan, const View& w, const View& zero, bool wants_quads) {
  plan.hold(zero);
  std::vector<double> zeros(zero.count());
  const auto* bytes = static_cast<const uint8_t*>(plan.buffers[zero.buffer].data) + zero.offset;
  for (int64_t i = 0; i < zero.count(); ++i) {
    zeros[i] = byte_value(bytes[i > 0 ? i * zero.strides[0] : 0], is_signed(zero.dtype) ? 128 : 0);
  }
  const WeightSource as_quads(plan, w, zeros, Form::quads);
  const WeightSource as_pairs(plan, w, zeros, Form::pairs);
  SharedWeights weights = wants_quads ? plan.library.held(as_quads) : nullptr;
  // Held pairs may mean that quads have been tried.
  if (!weights) weights = plan.library.held(as_pairs);
  if (!weights) {
    const CentredWeights centred(plan, w, zeros);
    const auto largest = static_cast<int>(tile_kernels().largest_quad_weight);
    weights = wants_quads && centred.lie_within(-largest, std::min(largest, 127))
                  ? centred.packed<int8_t>(as_quads)
                  : centred.packed<int16_t>(as_pairs);
  }
  const bool has_quads = weights->source.form == Form::quads;
  const PanelLayout layout(w, has_quads ? 4 : 2);
  return {has_quads ? Arithmetic::quads : Arithmetic::pairs, view_of(plan, weights, layout),
          plan.constant(SW_I32, layout.groups * layout.columns,
                        weights->elements.get() + layout.words() * sizeof(int32_t), weights)};
}

}  // namespace samewise::onednn
