#include "gemm/panels.hpp"

#include "gemm/panel_layout.hpp"
#include "lower/chain.hpp"

namespace samewise::onednn {
namespace {

using Form = WeightSource::Form;

// Fails as `scale_weight` does.
bool scale_panel(float* panel, int64_t lines, int64_t width, const double* scale, int64_t columns) {
  int unsafe = 0;
  for (float* line = panel; line < panel + lines * width; line += width) {
#pragma omp simd reduction(| : unsafe)
    for (int64_t c = 0; c < columns; ++c) unsafe |= scale_weight(line[c], scale[c]);
  }
  return unsafe == 0;
}

// `from` is the first element of `w`, and `panel` the task's first.
bool pack_task(const View& w, const PanelLayout& layout, const float* from,
               const std::vector<double>& scale, const PackTask& task, float* panel) {
  const float* corner = from + task.group * w.strides[0] + task.first * w.strides.back();
  for (int64_t tap = 0; tap < std::ssize(layout.tap_offsets); ++tap) {
    pack_lines(corner + layout.tap_offsets[tap], {w.strides.end()[-2], w.strides.back()},
               layout.terms, task.columns, panel + tap * layout.terms * layout.width,
               layout.panel_stride);
  }
  for (int64_t c = 0; c < task.columns; c += layout.width, panel += layout.panel_stride) {
    std::fill(panel + layout.lines * layout.width, panel + layout.panel_stride, 0.0F);
    if (scale.empty()) continue;
    const size_t channel = (task.group * layout.columns + task.first + c) % scale.size();
    if (!scale_panel(panel, layout.lines, layout.width, &scale[channel],
                     std::min(layout.width, task.columns - c))) {
      return false;
    }
  }
  return true;
}

bool pack_floats(const View& w, const PanelLayout& layout, const float* from,
                 const std::vector<double>& scale, float* to, uint64_t threads) {
  std::atomic<bool> safe = true;
  layout.for_each_task(threads, [&](const PackTask& task) {
    if (!pack_task(w, layout, from, scale, task, to + layout.start_of(task))) safe = false;
  });
  return safe;
}

// Two lines of f32 become one line of bf16 pairs. The odd last line of a tap is paired with zeros.
bool pack_bf16(const View& w, const float* from, const std::vector<double>& scale, uint32_t* to,
               uint64_t threads) {
  const PanelLayout wide(w, 1);
  const PanelLayout narrow(w, 2);
  const Kernel round = vector_kernels().fused(FusedOp::bf16_operand);
  const int64_t width = wide.width;
  const int64_t tap_lines = divide_up(wide.terms, 2);
  std::atomic<bool> safe = true;
  wide.for_each_task(threads, [&](const PackTask& task) {
    const int64_t panels = divide_up(task.columns, width);
    const auto floats = std::make_unique_for_overwrite<float[]>(panels * wide.panel_stride);
    if (!pack_task(w, wide, from, scale, task, floats.get())) {
      safe = false;
      return;
    }
    for (int64_t panel = 0; panel < panels; ++panel) {
      uint32_t* words = to + narrow.start_of(task) + panel * narrow.panel_stride;
      for (int64_t line = 0; line < narrow.lines; ++line) {
        const int64_t term = line % tap_lines * 2;
        const int64_t first = line / tap_lines * wide.terms + term;
        uint16_t halves[2 * PackTask::widest] = {};
        round(&floats[panel * wide.panel_stride + first * width], nullptr, nullptr, halves,
              std::min<int64_t>(wide.terms - term, 2) * width);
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
  if (!plan.is_constant(w)) {
    const View wide = converted(plan, w, SW_F32);
    const PanelLayout layout(wide, 1);
    View panels = plan.allocate(SW_F32, layout.shape());
    const auto run = [=](const RunContext& ctx) {
      pack_floats(wide, layout, ctx.at<float>(wide), {}, ctx.at<float>(panels), ctx.threads);
    };
    plan.add({.name = "pack", .reads = {wide}, .writes = {panels}, .run = run});
    return panels;
  }
  const auto packer = [&](std::byte* memory) {
    auto* to = reinterpret_cast<float*>(memory);
    if (w.dtype == SW_F32) {
      const sdk::ConstantData data(*plan.constants.source(w));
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
      plan.device.share({plan, w, scale, form}, desc, layout.words() * sizeof(float), packer);
  if (!weights) return std::nullopt;
  return view_of(plan, weights, layout);
}

bool needs_second_copy(const Plan& plan, const View& w, const std::vector<double>& scale) {
  const SharedWeights held = plan.device.held({plan, w, scale});
  return held && held->desc != panels_desc(w);
}

}  // namespace samewise::onednn
