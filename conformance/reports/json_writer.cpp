// The report as JSON.
#include "conformance/judge/numbers.hpp"
#include "conformance/reports/faults.hpp"
#include "conformance/reports/json_fields.hpp"

namespace samewise::conformance {
namespace json {

// More would make a report that nobody can open.
constexpr int64_t most_listed_elements = 256;

// JSON has no NaN or infinity, and readers round 64-bit integers, so elements are texts.
static Json tensor_json(const Tensor& tensor) {
  Json json = {{"type", dtype_name(tensor.dtype())}, {"shape", tensor.shape()}};
  if (!tensor.is_plain()) json["strides"] = tensor.strides();
  if (tensor.count() > most_listed_elements) return json;
  const Tensor plain = tensor.plain();
  Json& elements = json["elements"] = Json::array();
  for (int64_t i = 0; i < plain.count(); ++i) elements.push_back(element_text(plain, i));
  return json;
}

Json tensors_of(const Finding& finding) {
  Json json = {{"inputs", Json::array()}, {"expected", Json::array()}, {"actual", Json::array()}};
  for (const Source& x : finding.smallest.sources) json["inputs"].push_back(tensor_json(x.tensor));
  for (const Tensor& y : finding.expected) json["expected"].push_back(tensor_json(y));
  for (const Tensor& y : finding.actual) json["actual"].push_back(tensor_json(y));
  return json;
}

// A cause's details are only written. The reader keeps them as they are.
void fields(auto& io, Region& region) {
  constexpr const char* kinds[] = {"tail",   "body",   "from",     "before",
                                   "onward", "border", "scattered"};
  io("kind", kinds[region.kind]);
  io("at", region.at, omit);
  io("in_each_row", region.in_each_row, omit);
}

void fields(auto& io, FaultyPass& pass) {
  io("name", pass.name);
  io("switch_off", pass.switch_off, omit);
}

void fields(auto& io, Conditions& conditions) {
  io("fused_ops", conditions.fused_ops, omit);
  io("scalar_operand", conditions.scalar_operand, omit);
  io("broadcast_operand", conditions.broadcast_operand, omit);
  io("constant_operand", conditions.constant_operand, omit);
  io("lanes", conditions.lanes, omit);
  io("least_shape", conditions.least_shape, omit);
  io("all_nodes", conditions.all_nodes, omit);
  io("settings", conditions.settings, omit);
  io("pass", conditions.pass, omit);
}

void fields(auto& io, ErrorPattern& pattern) {
  constexpr const char* inputs[] = {"", "negative", "positive", "at_least", "at_most"};
  io("wrong", pattern.wrong);
  io("count", pattern.count);
  io("region", pattern.region, omit);
  io("inputs", inputs[pattern.inputs], omit);
  io("input_limit", pattern.input_limit, omit);
  io("constant", pattern.constant, omit);
  io("ratio", pattern.ratio, omit);
}

// An infinite number becomes null.
struct FieldWriter {
  static constexpr bool reads = false;
  bool is_diff = false;
  Json object = Json::object();

  void operator()(const char* key, auto& value, IfEmpty if_empty = write) {
    Json json = encode(value);
    const bool is_empty = json.empty() || json == "" || json == false || json == 0;
    if (is_empty && if_empty == omit) return;
    object[key] = is_empty && if_empty == null ? Json() : std::move(json);
  }

  template <class T>
  Json encode(T& value) const {
    if constexpr (std::is_same_v<T, Verdict>) {
      return verdict_name(value);
    } else if constexpr (std::is_same_v<T, Agreement>) {
      return agreement_name(value);
    } else if constexpr (requires { value.has_value(); }) {
      return value ? encode(*value) : Json();
    } else if constexpr (std::is_constructible_v<Json, T>) {
      return value;
    } else if constexpr (std::ranges::range<T>) {
      Json list = Json::array();
      for (auto& item : value) list.push_back(encode(item));
      return list;
    } else {
      FieldWriter inner{is_diff};
      fields(inner, value);
      return std::move(inner.object);
    }
  }
};

}  // namespace json

std::string details_json(const Cause& given) {
  if (given.stored) return given.stored->details;
  Cause cause = given;
  json::FieldWriter io;
  std::string variant = variant_of(cause);
  io("variant", variant, json::omit);
  io("region", cause.region, json::omit);
  io("conditions", cause.conditions, json::omit);
  if (!cause.is_redacted) {
    io("pattern", cause.pattern, json::omit);
    io("worst_ulps", cause.worst.ulps, json::omit);
    if (cause.worst.input) io("worst_input", cause.worst.input);
  }
  return io.object.empty() ? ""
                           : io.object.dump(-1, ' ', false, json::Json::error_handler_t::replace);
}

std::string json_report(const Report& report) {
  using json::Json;
  Report copy = report;
  json::FieldWriter io{.object = {{"format", "samewise-report"}, {"version", 1}}};
  fields(io, copy);

  // A subject's text may be any bytes.
  const auto dumped = [](const Json& part) {
    return part.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  // One line for each subject, finding and result, so that grep and diff work on a report.
  std::string text;
  for (const auto& [key, value] : io.object.items()) {
    text += (text.empty() ? "{\n  " : ",\n  ") + dumped(key) + ": ";
    if (!value.is_array() || value.empty() || !value[0].is_object()) {
      text += dumped(value);
      continue;
    }
    for (const Json& item : value)
      text += (text.back() == ' ' ? "[\n    " : ",\n    ") + dumped(item);
    text += "\n  ]";
  }
  return text + "\n}\n";
}

}  // namespace samewise::conformance
