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
    constexpr int64_t most = 64;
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

// `from` is the first element of `w`.
bool pack_floats(const View& w, const PanelLayout& layout, const float* from,
                 const std::vector<double>& scale, float* to, uint64_t threads) {
  std::atomic<bool> safe = true;
  layout.for_each_share(threads, [&](const Share& share) {
    const float* corner = from + share.group * w.strides[0] + share.first * w.strides.back();
    float* panel = to + layout.start_of(share);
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
        safe = false;
      }
    }
  });
  return safe;
}

// Empty unless oneDNN has a name for the layout.
Desc panels_desc(const View& w) {
  using Tag = dnnl::memory::format_tag;
  const int64_t width = tile_kernels().panel_width;
  if (w.rank() != 3 || (width != 16 && width != 64)) return {};
  return {w.shape, dnnl::memory::data_type::f32, width == 16 ? Tag::aCB16b16c : Tag::aCB16b64c};
}

View view_of(Plan& plan, const SharedWeights& weights, const PanelLayout& layout) {
  return plan.reshape(plan.constant(SW_U32, layout.words(), weights->elements.get(), weights),
                      layout.shape());
}

int byte_at(const std::byte* bytes, int64_t index, bool is_signed) {
  const int value = std::to_integer<int>(bytes[index]);
  return is_signed && value > 127 ? value - 256 : value;
}

// Calls visit(share, term, its centred weights) for each term of each share.
template <class Visit>
void for_each_integer(const Plan& plan, const View& w, const PanelLayout& layout,
                      const std::byte* from, const std::vector<double>& zeros, const Visit& visit) {
  const bool signs = is_signed(w.dtype);
  const int64_t across = w.strides.back();
  layout.for_each_share(plan.threads, [&](const Share& share) {
    std::array<int, 64> zero{};
    for (int64_t c = 0; c < share.columns; ++c) {
      zero[c] =
          static_cast<int>(zeros[(share.group * layout.columns + share.first + c) % zeros.size()]);
    }
    int64_t term = 0;
    std::array<int, 64> line{};
    for (const int64_t tap : layout.tap_offsets) {
      for (int64_t i = 0; i < layout.terms; ++i) {
        const int64_t start =
            share.group * w.strides[0] + tap + i * w.strides.end()[-2] + share.first * across;
        for (int64_t c = 0; c < share.columns; ++c) {
          line[c] = byte_at(from, start + c * across, signs) - zero[c];
        }
        visit(share, term++, std::span(line).first(share.columns));
      }
    }
  });
}

// Packs words of `Part`s, and after them the sum of each column. Fails on a weight past `largest`.
template <class Part>
SharedWeights pack_integers(Plan& plan, const View& w, WeightSource source, int64_t largest) {
  constexpr int64_t per_word = 4 / sizeof(Part);
  const PanelLayout layout(w, per_word);
  const size_t size = (layout.words() + layout.groups * layout.columns) * sizeof(int32_t);
  const std::vector<double> zeros = source.scale;
  return plan.library.share(std::move(source), {}, size, [&](std::byte* memory) {
    const sdk::ConstantData data(*plan.source_of(w));
    std::memset(memory, 0, size);
    std::atomic<bool> fits = true;
    const auto put = [&](const Share& share, int64_t term, std::span<const int> line) {
      auto* sums = reinterpret_cast<uint32_t*>(memory) + layout.words() +
                   share.group * layout.columns + share.first;
      auto* parts = reinterpret_cast<Part*>(memory) + term % per_word +
                    (layout.start_of(share) + term / per_word * layout.width) * per_word;
      const auto [least, most] = std::ranges::minmax(line);
      if (least < -largest || most > std::min<int64_t>(largest, std::numeric_limits<Part>::max())) {
        fits = false;
      }
      for (int64_t c = 0; c < std::ssize(line); parts += layout.panel_stride * per_word) {
        for (int64_t i = 0; i < layout.width && c < std::ssize(line); ++i, ++c) {
          parts[i * per_word] = static_cast<Part>(line[c]);
          sums[c] += line[c];
        }
      }
    };
    for_each_integer(plan, w, layout, data.get<std::byte>() + w.offset, zeros, put);
    return fits.load();
  });
}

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

std::optional<View> float_panels(Plan& plan, const View& w, const std::vector<double>& scale) {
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
      return pack_floats(w, {w, 1}, data.get<float>() + w.offset, scale, to, plan.threads);
    }
    View wide = w;
    wide.strides = strides_in_order(w.shape, w.order());
    std::vector<float> elements(w.count());
    plan.read_constant(w, w.order(), elements.data());
    return pack_floats(wide, {wide, 1}, elements.data(), scale, to, plan.threads);
  };
  const PanelLayout layout(w, 1);
  const Desc desc = panels_desc(w);
  const SharedWeights weights =
      plan.library.share({plan, w, scale, desc.is_zero() ? Form::floats : Form::described}, desc,
                         layout.words() * sizeof(float), packer);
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
  for (int64_t i = 0; i < zero.count(); ++i) {
    zeros[i] = byte_at(static_cast<const std::byte*>(plan.buffers[zero.buffer].data),
                       zero.offset + (i > 0 ? i * zero.strides[0] : 0), is_signed(zero.dtype));
  }
  const WeightSource as_quads(plan, w, zeros, Form::quads);
  const WeightSource as_pairs(plan, w, zeros, Form::pairs);
  SharedWeights weights = wants_quads ? plan.library.held(as_quads) : nullptr;
  // Held pairs may mean that quads have been tried.
  if (!weights) weights = plan.library.held(as_pairs);
  if (!weights && wants_quads) {
    weights = pack_integers<int8_t>(plan, w, as_quads, tile_kernels().largest_quad_weight);
  }
  if (!weights) weights = pack_integers<int16_t>(plan, w, as_pairs, 255);
  const bool has_quads = weights->source.form == Form::quads;
  const PanelLayout layout(w, has_quads ? 4 : 2);
  return {has_quads ? Arithmetic::quads : Arithmetic::pairs, view_of(plan, weights, layout),
          plan.constant(SW_I32, layout.groups * layout.columns,
                        weights->elements.get() + layout.words() * sizeof(int32_t), weights)};
}

}  // namespace samewise::onednn
