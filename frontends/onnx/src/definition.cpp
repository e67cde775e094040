#include <samewise/onnx/definition.hpp>

namespace samewise::onnx {
namespace {

using ElementType = std::pair<int64_t, sw_dtype>;
constexpr ElementType element_types[] = {
    {1, SW_F32},  {2, SW_U8},   {3, SW_I8},    {4, SW_U16},       {5, SW_I16},
    {6, SW_I32},  {7, SW_I64},  {9, SW_BOOL},  {10, SW_F16},      {11, SW_F64},
    {12, SW_U32}, {13, SW_U64}, {16, SW_BF16}, {17, SW_F8E4M3FN}, {19, SW_F8E5M2}};

}  // namespace

int64_t element_type_of(sw_dtype dtype) {
  const auto* found = std::ranges::find(element_types, dtype, &ElementType::second);
  return found != std::end(element_types) ? found->first : 0;
}

sw_dtype dtype_of_element_type(int64_t element_type) {
  const auto* found = std::ranges::find(element_types, element_type, &ElementType::first);
  return found != std::end(element_types) ? found->second : 0;
}

Port Port::fixed(std::string name, sw_dtype dtype, const Shape& shape) {
  std::vector<Dimension> dimensions;
  for (const int64_t size : shape) dimensions.push_back({size});
  return {std::move(name), dtype, dimensions};
}

std::string Port::type_text() const {
  const std::string type = !strings.empty()       ? "strings as i64"
                           : foreign_type.empty() ? dtype_name(dtype)
                                                  : foreign_type;
  if (!shape) return type + " of any shape";
  std::string sizes;
  for (const auto& [size, symbol] : *shape) {
    if (!sizes.empty()) sizes += ", ";
    sizes += size >= 0 ? std::to_string(size) : symbol.empty() ? "?" : symbol;
  }
  return type + " [" + sizes + "]";
}

}  // namespace samewise::onnx
