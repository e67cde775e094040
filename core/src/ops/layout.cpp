#include "ops/layout.hpp"

#include <algorithm>

#include "ops/family.hpp"

namespace samewise::core {
namespace {

std::string_view spatial_letters(size_t count) { return std::string_view("DHW").substr(3 - count); }

int64_t floor_divide(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

std::string count_in_words(int64_t count, std::string_view noun, std::string_view between = "") {
  return join(count == 1 ? "one" : std::to_string(count), " ", between, noun,
              count == 1 ? "" : "s");
}

}  // namespace

Layout Layout::parse(std::string_view letters, std::string_view leading, std::string_view what) {
  const size_t dimensions = std::clamp<size_t>(letters.size(), 2, 5) - 2;
  const std::string_view spatial = spatial_letters(dimensions);
  if (!std::ranges::is_permutation(letters, join(leading, spatial))) {
    invalid("\"", what, "\" is \"", letters, "\", but must be the letters ", leading,
            " with W, HW or DHW, in any order");
  }
  Layout layout{std::string(letters), static_cast<int64_t>(letters.find(leading[0])),
                static_cast<int64_t>(letters.find(leading[1]))};
  for (const char letter : spatial) layout.spatial.push_back(letters.find(letter));
  return layout;
}

Layout Layout::parse(const Attributes& attributes, std::string_view name,
                     std::string_view leading) {
  return parse(attributes.text(name), leading, name);
}

Layout Layout::of(const Call& call, std::string_view name, size_t operand,
                  std::string_view leading) {
  Layout layout = parse(call, name, leading);
  if (layout.letters.size() != call.operands[operand].shape.size()) {
    invalid("\"", name, "\" is ", layout.letters, ", but operand ", operand, " has rank ",
            call.operands[operand].rank());
  }
  return layout;
}

Ints Layout::spatial_sizes(const Ints& shape) const {
  Ints sizes;
  for (const int64_t axis : spatial) sizes.push_back(shape[axis]);
  return sizes;
}

Ints Layout::shape(int64_t outer_size, int64_t channels, const Ints& spatial_sizes) const {
  Ints result(letters.size());
  result[outer] = outer_size;
  result[channel] = channels;
  for (size_t i = 0; i < spatial.size(); ++i) result[spatial[i]] = spatial_sizes[i];
  return result;
}

Windows Windows::of(const Call& call, Ints taps) {
  const int64_t count = std::ssize(taps);
  if (count == 0) invalid("the layout has no spatial axis");
  if (std::ranges::count(taps, 0) != 0) invalid("the kernel ", shape_text(taps), " has no taps");
  return {std::move(taps),
          call.sized("strides", count, 1),
          call.sized("dilations", count, 1),
          call.sized("pad_low", count, 0),
          call.sized("pad_high", count, 0),
          call.find("overhang") != nullptr ? call.sized("overhang", count, 0) : Ints(count, 0)};
}

Ints Windows::output_sizes(const Ints& input_sizes) const {
  Ints sizes;
  for (size_t i = 0; i < taps.size(); ++i) {
    const int64_t span = checked_add(checked_mul(taps[i] - 1, dilations[i]), 1);
    const int64_t padded =
        checked_add(checked_add(input_sizes[i], overhang[i]), checked_add(pad_low[i], pad_high[i]));
    sizes.push_back(floor_divide(padded - span, strides[i]) + 1);
  }
  return sizes;
}

std::string Windows::padding_text() const {
  const Ints none(taps.size(), 0);
  const Ints ones(taps.size(), 1);
  std::string text = pad_low == none && pad_high == none
                         ? "no padding"
                         : join("padding ", list_text(pad_low), " and ", list_text(pad_high));
  if (strides != ones) text += join(", strides ", list_text(strides));
  if (dilations != ones) text += join(", dilations ", list_text(dilations));
  return text;
}

std::string other_layout_hint(const Layout& layout, const Ints& shape, const Windows& windows) {
  const std::string_view spatial = spatial_letters(layout.spatial.size());
  const Layout other = Layout::parse(
      layout.channel == 1 ? join("N", spatial, "C") : join("NC", spatial), "NC", "layout");
  const Ints sizes = other.spatial_sizes(shape);
  if (std::ranges::min(windows.output_sizes(sizes)) <= 0) return "";
  const char* noun = sizes.size() == 1 ? "signal" : sizes.size() == 2 ? "image" : "volume";
  const std::string extent = join(sizes.size() == 1 ? "length-" : "", shape_text(sizes), " ");
  return join("\n  Read as ", other.letters, ", the input is ",
              count_in_words(shape[other.outer], noun, extent), " with ",
              count_in_words(shape[other.channel], "channel"), ". Is the layout right?");
}

AxisFlow sample_axis(const AxisQuery& q) {
  const Attribute* layout = q.find("data_layout");
  const std::string& letters = q.text(layout != nullptr ? layout->name : "layout");
  return only_if(q.operand == 0 && letters[q.axis] == 'N', q.first_to(q.axis));
}

std::vector<AttributeDef> window_attributes() {
  return {ints_attribute("strides", "For each spatial axis, in the order D, H, W; at least 1."),
          ints_attribute("dilations", "The distance between taps; 1 means that they touch."),
          ints_attribute("pad_low", "Padding before each spatial axis; at least 0."),
          ints_attribute("pad_high", "Padding after each spatial axis; at least 0.")};
}

}  // namespace samewise::core
