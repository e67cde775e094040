// Operands and attributes that fit an op, from the op table. Those of an op that is not named here
// follow from its arity and from the names and kinds of its attributes.
#include <algorithm>
#include <numeric>

#include "targets/api.hpp"

namespace samewise::fuzz {
namespace {

bool has_attribute(const sw_op_info& op, std::string_view end) {
  return std::ranges::any_of(std::span(op.attributes, op.attribute_count), [&](const auto* known) {
    return std::string_view(known->name).ends_with(end);
  });
}

Sizes fitting_list(std::string_view name, sw_op op, const Sizes& x, Caller& caller) {
  Choices& choices = caller.choices;
  const auto each = [&](size_t count, int64_t low, int64_t high) {
    Sizes list(count);
    for (int64_t& entry : list) entry = choices.between(low, high);
    return list;
  };
  const size_t spatial = std::max<size_t>(x.size(), 2) - 2;
  Sizes list = x;
  if (name == "permutation" || name == "axes") {
    std::iota(list.begin(), list.end(), 0);
    if (name == "axes") std::erase_if(list, [&](int64_t) { return choices.one_in(2); });
    for (size_t i = 0; i < list.size() && name != "axes"; ++i) {
      std::swap(list[i], choices.among(list));
    }
  } else if (op == SW_OP_RESHAPE) {
    std::ranges::reverse(list);
    list.insert(list.begin() + choices.between(0, std::ssize(x)), choices.below(2), 1);
  } else if (op == SW_OP_BROADCAST) {
    for (int64_t& size : list) size = size == 1 ? caller.some_size() : size;
    if (choices.one_in(2)) list.insert(list.begin(), caller.some_size());
  } else if (op == SW_OP_SLICE) {
    // From the middle, so that a step of either sign stays inside.
    for (int64_t& size : list) {
      size = name == "steps"    ? choices.of({1, -1, 1, 2})
             : name == "starts" ? size / 2
                                : size - size / 2;
    }
  } else if (name == "shape" || name == "sizes") {
    list = op == SW_OP_RESIZE ? each(x.size(), 1, 5) : caller.some_shape(1);
  } else if (op == SW_OP_PAD) {
    list = each(x.size(), 0, 2);
  } else {
    list =
        name.starts_with("pad_") || name == "overhang" ? each(spatial, 0, 2) : each(spatial, 1, 2);
  }
  return list;
}

OwnedAttribute fitting_setting(const sw_attribute_info& known, sw_op op, const ValueType& x,
                               Caller& caller) {
  Choices& choices = caller.choices;
  const std::string_view name = known.name;
  OwnedAttribute setting{{.name = known.name, .kind = known.kind}};
  sw_attribute& a = setting.fields;
  const size_t rank = std::clamp<size_t>(x.shape.size(), 2, 5);
  if (name == "result_type" && !choices.one_in(8)) {
    const bool is_quantised =
        (op == SW_OP_MATMUL || op == SW_OP_CONV) && sw_dtype_bits(x.dtype) == 8;
    a.int_value = is_quantised ? sw_dtype{SW_I32} : x.dtype;
  } else if (known.choice_count > 0) {
    const bool is_first = name == "rounding" && choices.one_in(2);
    a.int_value = known.choices[is_first ? 0 : choices.below(known.choice_count)]->value;
  } else if (known.kind == SW_ATTRIBUTE_INT) {
    a.int_value = name == "axis"     ? static_cast<int64_t>(choices.below(x.shape.size()))
                  : name == "groups" ? choices.of({1, 1, 2})
                                     : choices.of({0, 0, 1});
  } else if (known.kind == SW_ATTRIBUTE_STRING) {
    const char* const layouts[][4] = {{"NC", "NCW", "NCHW", "NCDHW"},
                                      {"CN", "NWC", "NHWC", "WNHCD"},
                                      {"OI", "OIW", "OIHW", "OIDHW"},
                                      {"IO", "WIO", "HWIO", "DHWIO"}};
    a.string = layouts[(name == "kernel_layout" ? 2 : 0) + choices.below(2)][rank - 2];
  } else if (known.kind == SW_ATTRIBUTE_INTS) {
    setting.ints = fitting_list(name, op, x.shape, caller);
  } else {
    a.float_value = 0.25;
    for (size_t i = 0; i < x.shape.size(); ++i) setting.floats.push_back(choices.of({1., 2., .6}));
  }
  return setting;
}

void make_wild(OwnedAttribute& setting, Choices& choices) {
  const int64_t number = choices.one_in(4) ? choices.between(-1, 5) : choices.wild_integer();
  setting.fields.int_value = number;
  setting.fields.float_value = choices.wild_real();
  if (!setting.floats.empty()) choices.among(setting.floats) = setting.fields.float_value;
  if (!setting.ints.empty()) choices.among(setting.ints) = number;
  if (!choices.one_in(8)) return;
  setting.ints.resize(choices.below(SW_MAX_RANK + 3), number);
  setting.floats.resize(setting.ints.size());
  setting.fields.string = choices.of({"", "N", "NCHH", "NCDHWX", "OIHW", "NCW"});
}

// An axis that is out of range has size 1 here, and core refuses the node.
int64_t size_at(const Sizes& shape, size_t axis) { return axis < shape.size() ? shape[axis] : 1; }

int64_t layout_channels(NodeArguments& plan, std::string_view layout, const Sizes& x) {
  return size_at(x, std::string_view(plan.find(layout)->fields.string).find('C'));
}

Sizes with_size(Sizes shape, size_t axis, int64_t size) {
  if (axis < shape.size()) shape[axis] = size;
  return shape;
}

Sizes kernel_shape(NodeArguments& plan, const Sizes& x, Caller& caller) {
  const int64_t groups = std::max<int64_t>(plan.find("groups")->fields.int_value, 1);
  Sizes shape;
  for (const char letter : std::string_view(plan.find("kernel_layout")->fields.string)) {
    shape.push_back(letter == 'I'   ? layout_channels(plan, "data_layout", x) / groups
                    : letter == 'O' ? (groups > 1 ? groups : caller.some_size())
                                    : caller.some_size());
  }
  return shape;
}

std::vector<ValueType> indexing_forms(NodeArguments& plan, const ValueType& x, size_t axis,
                                      Caller& caller) {
  const auto batch = std::min<size_t>(plan.find("batch_dims")->fields.int_value, axis);
  const Sizes own = caller.some_shape();
  Sizes indices(x.shape.begin(), x.shape.begin() + static_cast<int>(batch));
  indices.insert(indices.end(), own.begin(), own.end());
  std::vector<ValueType> forms = {x, {caller.choices.of<sw_dtype>({SW_I64, SW_I32}), indices}};
  if (plan.op == SW_OP_GATHER || axis >= x.shape.size()) return forms;
  Sizes& updates = forms.emplace_back(x).shape;
  updates.insert(updates.erase(updates.begin() + static_cast<int>(axis)), own.begin(), own.end());
  return forms;
}

std::vector<ValueType> recurrent_forms(sw_op op, const ValueType& x, int64_t size) {
  const auto rows = static_cast<int64_t>((op == SW_OP_LSTM ? 4 : 3) * static_cast<uint64_t>(size));
  const ValueType state{x.dtype, {size_at(x.shape, 1), size}};
  const ValueType w{x.dtype, {rows, size_at(x.shape, 2)}};
  const ValueType r{x.dtype, {rows, size}};
  const ValueType bias{x.dtype, {rows}};
  if (op == SW_OP_LSTM) return {x, state, state, w, r, bias};
  return {x, state, w, r, bias, bias};
}

// The ops that only gradients add get operands that seldom fit. The gradients reach them.
std::vector<ValueType> operand_forms(NodeArguments& plan, const ValueType& x, Caller& caller) {
  const size_t rank = x.shape.size();
  const OwnedAttribute* named = plan.find("axis");
  const size_t axis = std::min<size_t>(named != nullptr ? named->fields.int_value : 0, rank);
  const auto like = [&](Sizes shape) { return ValueType{x.dtype, std::move(shape)}; };
  const auto resized = [&](const ValueType& form, size_t at) {
    return like(with_size(form.shape, at, caller.some_size()));
  };
  const auto product = [&](const ValueType& w) {
    return sw_dtype_bits(x.dtype) == 8 ? std::vector{x, w, like({}), like({})} : std::vector{x, w};
  };
  const auto with_copies = [&](size_t count, const ValueType& form) {
    std::vector<ValueType> forms(count + 1, form);
    forms[0] = x;
    return forms;
  };
  const ValueType key{SW_U32, {2}};
  const ValueType counter{SW_U32, {4}};
  const ValueType trailing = like({x.shape.begin() + static_cast<int>(axis), x.shape.end()});
  const ValueType channels =
      like({plan.find("layout") ? layout_channels(plan, "layout", x.shape) : 1});
  switch (plan.op) {
    case SW_OP_IOTA: return {};
    case SW_OP_SELECT: return {{SW_BOOL, x.shape}, x, x};
    case SW_OP_QUANTIZE: return {x, x, {caller.some_dtype(), x.shape}};
    case SW_OP_DEQUANTIZE: return {x, {SW_F32, x.shape}, x};
    case SW_OP_UPDATE_SLICE: return {x, resized(x, 0), {SW_I64, {std::ssize(x.shape)}}};
    case SW_OP_CONCAT: return with_copies(caller.choices.below(4), resized(x, axis));
    case SW_OP_PAD: return {x, like({})};
    case SW_OP_GATHER:
    case SW_OP_SCATTER: return indexing_forms(plan, x, axis, caller);
    case SW_OP_MATMUL:
      return product(
          resized(like(with_size(x.shape, rank - 2, size_at(x.shape, rank - 1))), rank - 1));
    case SW_OP_CONV: return product(like(kernel_shape(plan, x.shape, caller)));
    case SW_OP_ATTENTION: {
      const ValueType k = resized(x, rank - 2);
      const ValueType bias = like(with_size(x.shape, rank - 1, size_at(k.shape, rank - 2)));
      const ValueType v = resized(k, rank - 1);
      return caller.choices.one_in(2) ? std::vector{x, k, v, bias} : std::vector{x, k, v};
    }
    case SW_OP_RANDOM_BITS:
    case SW_OP_UNIFORM:
    case SW_OP_NORMAL: return {key, counter};
    case SW_OP_DROPOUT: return {x, key, counter};
    case SW_OP_LAYER_NORM: return with_copies(2, trailing);
    case SW_OP_RMS_NORM: return with_copies(1, trailing);
    case SW_OP_GROUP_NORM: return with_copies(2, channels);
    case SW_OP_BATCH_NORM:
      return with_copies(plan.find("training")->fields.int_value != 0 ? 2 : 4, channels);
    case SW_OP_BATCH_NORM_GRAD: return {x, channels, channels, channels, x};
    case SW_OP_LSTM:
    case SW_OP_GRU: return recurrent_forms(plan.op, x, caller.some_size());
    default: return std::vector(sw_op_by_id(plan.op)->min_operands, x);
  }
}

}  // namespace

OwnedAttribute* NodeArguments::find(std::string_view name) {
  const auto found = std::ranges::find_if(
      settings, [&](const OwnedAttribute& s) { return s.fields.name == name; });
  return found != settings.end() ? &*found : nullptr;
}

ValueType GraphBuilder::main_form(const sw_op_info& op) {
  const bool is_recurrent = op.op == SW_OP_LSTM || op.op == SW_OP_GRU;
  const bool has_layout = has_attribute(op, "layout");
  const bool has_matrices = op.op == SW_OP_MATMUL || op.op == SW_OP_ATTENTION;
  const int64_t least = has_layout || is_recurrent ? 3
                        : has_matrices             ? 2
                                                   : has_attribute(op, "axis");
  const int64_t most = is_recurrent ? 3 : has_layout ? 5 : SW_MAX_RANK + 1;
  const std::span dtypes(op.dtypes, op.dtype_count);
  const sw_value* old = choices_.one_in(4) ? nullptr : recent_value();
  if (old != nullptr && old->rank >= least && old->rank <= most &&
      std::ranges::count(dtypes, old->dtype) > 0) {
    return ValueType::of(*old);
  }
  return {choices_.among(dtypes), caller_.some_shape(least, most)};
}

NodeArguments GraphBuilder::plan_node(const sw_op_info& op) {
  const ValueType x = main_form(op);
  NodeArguments plan{op.op};
  for (const sw_attribute_info* known : std::span(op.attributes, op.attribute_count)) {
    plan.settings.push_back(fitting_setting(*known, op.op, x, caller_));
  }
  while (!plan.settings.empty() && choices_.one_in(4)) {
    make_wild(choices_.among(plan.settings), choices_);
  }
  for (const ValueType& form : operand_forms(plan, x, caller_))
    plan.operands.push_back(operand(form));
  return plan;
}

}  // namespace samewise::fuzz
