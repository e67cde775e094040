#include <samewise/samewise.h>

#include "api/entry.hpp"
#include "base/literal.hpp"
#include "graph/graph.hpp"

using namespace samewise::core;

namespace {

template <class Test>
const sw_op_info* first_op(Test test) {
  const sw_op_info* found = nullptr;
  guarded([&] {
    const auto infos = op_infos();
    const auto it = std::ranges::find_if(infos, test);
    if (it != infos.end()) found = &*it;
  });
  return found;
}

sw_window read_window(const sw_window* given) {
  const sw_window w = read_struct(given, "window");
  if (w.input < 0 || w.kernel < 1 || w.stride < 1 || w.dilation < 1) {
    invalid("a window of ", w.kernel, " taps with stride ", w.stride, " and dilation ", w.dilation,
            " over ", w.input,
            " elements: the first three must be at least 1, the last at least 0");
  }
  return w;
}

int64_t span_of(const sw_window& w) {
  return checked_add(checked_mul(w.kernel - 1, w.dilation), 1);
}

}  // namespace

const char* sw_version() { return SAMEWISE_VERSION; }
uint32_t sw_abi_minor() { return SW_ABI_MINOR; }
uint32_t sw_opset() { return SW_OPSET; }
const char* sw_last_error() { return last_error(); }

const sw_op_info* sw_op_at(uint64_t index) {
  return first_op([&](const sw_op_info&) { return index-- == 0; });
}

const sw_op_info* sw_op_by_id(sw_op op) {
  return first_op([&](const sw_op_info& info) { return info.op == op; });
}

const sw_op_info* sw_op_by_name(const char* name) {
  return first_op([&](const sw_op_info& info) { return text_or_empty(name) == info.name; });
}

sw_accuracy sw_node_accuracy(const sw_node* node) {
  const auto* own = static_cast<const Node*>(node);
  if (own == nullptr || own->custom || own->is_control() || own->is_parameter()) return 0;
  const Accuracy& accuracy = own->def->accuracy;
  if (accuracy.level != SW_ACCURACY_SUM) return accuracy.level;
  const bool only_picks = accuracy.only_picks != nullptr && accuracy.only_picks(own->attrs);
  return only_picks || !is_float(node->outputs[0]->dtype) ? SW_ACCURACY_EXACT : SW_ACCURACY_SUM;
}

const char* sw_dtype_name(sw_dtype dtype) {
  const DtypeInfo* info = find_dtype(dtype);
  return info != nullptr ? info->name : nullptr;
}

sw_dtype sw_dtype_by_name(const char* name) {
  for (const DtypeInfo& info : all_dtypes()) {
    if (text_or_empty(name) == info.name) return info.dtype;
  }
  return 0;
}

sw_status sw_dtype_encode(sw_dtype dtype, const double* numbers, uint64_t count,
                          void* out_elements) {
  return api_call([&] {
    check_dtype(dtype);
    std::byte* element =
        need_list(static_cast<std::byte*>(out_elements), count, "out_elements").data();
    for (const double number : need_list(numbers, count, "numbers")) {
      encode(dtype, number, element);
      element += element_size(dtype);
    }
  });
}

sw_status sw_dtype_decode(sw_dtype dtype, const void* elements, uint64_t count,
                          double* out_numbers) {
  return api_call([&] {
    check_dtype(dtype);
    const std::byte* element =
        need_list(static_cast<const std::byte*>(elements), count, "elements").data();
    for (double& number : need_list(out_numbers, count, "out_numbers")) {
      number = decode(dtype, element);
      element += element_size(dtype);
    }
  });
}

sw_status sw_window_pad_same(sw_window* window, uint32_t extra_high) {
  return api_call([&] {
    sw_window w = read_window(window);
    // How far the last window starts before the input's end. An empty input needs no padding
    // beyond what brings the output's size up to 0.
    const int64_t left = w.input == 0 ? w.stride : (w.input - 1) % w.stride + 1;
    const int64_t total = std::max<int64_t>(span_of(w) - left, 0);
    w.pad_low = extra_high != 0 ? total / 2 : total - total / 2;
    w.pad_high = total - w.pad_low;
    w.overhang = 0;
    write_struct(window, w);
  });
}

sw_status sw_window_ceil_mode(sw_window* window) {
  return api_call([&] {
    sw_window w = read_window(window);
    if (w.pad_low < 0 || w.pad_high < 0) invalid("a window's padding must be at least 0");
    const int64_t input_end = checked_add(w.input, w.pad_low);
    const int64_t room = checked_add(input_end, w.pad_high) - span_of(w);
    const int64_t missing = room < 0 ? -room % w.stride : (w.stride - room % w.stride) % w.stride;
    w.overhang = checked_add(room, missing) < input_end ? missing : 0;
    write_struct(window, w);
  });
}
