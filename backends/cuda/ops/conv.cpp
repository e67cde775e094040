// The three convolutions. cuDNN gets only its most widely used forms: a correlation in
// two or three dimensions, with equal padding on both sides, on tensors without gaps.
#include "libraries/conv_selector.hpp"
#include "ops/ops.hpp"

namespace samewise::cuda {
namespace {

using sdk::Layout;

// x, w and y are those of the forward convolution, whichever of them the node computes.
class Convolution final : public Deferred {
 public:
  Convolution(Builder& b, const Node& node)
      : node_(node),
        data_(node.text("data_layout")),
        kernel_(node.text("kernel_layout")),
        result_(node.op() == SW_OP_CONV             ? conv_y
                : node.op() == SW_OP_CONV_TRANSPOSE ? conv_x
                                                    : conv_w) {
    const sw_dtype result_type = node.output().dtype;
    shapes_[result_] = shape_of(node.output());
    for (const int input : {0, 1}) {
      const int role = input == result_ ? conv_y : input;
      shapes_[role] = shape_of(node.input(input));
      // cuDNN's precompiled engines give the type that they read, so 16 bits are widened first.
      terms_[role] = is_float(result_type) ? &b.cast(b[node.input(input)], result_type)
                                           : &centred_operand(b, node, input, kernel_.outer);
    }
    if (terms_[conv_w] != nullptr && node.flag("flip")) {
      terms_[conv_w] = &b.load(b.view(*terms_[conv_w]).reversed(spatial_axes(kernel_)));
    }
    describe(b.allow());
    if (is_float(result_type)) choose_engine(b);
    for (const int role : {conv_x, conv_w, conv_y}) {
      if (role != result_) views_[role] = engine_ ? for_cudnn(b, role) : for_kernel(b, role);
    }
  }

  int64_t channel_axis() const override { return data_.channel; }

  View compute(Builder& b) override {
    View result = engine_ ? call_cudnn(b, engine_, {}, {}) : launch_kernel(b);
    const bool is_flipped = result_ == conv_w && node_.flag("flip");
    return is_flipped ? result.reversed(spatial_axes(kernel_)) : result;
  }

  std::optional<View> compute_with(Builder& b, const Epilogue& epilogue) override {
    // cuDNN's fused engines are slow for groups, and take no addend without a bias.
    if (!engine_ || result_ != conv_y || problem_.groups() > 1 || epilogue.bias == nullptr)
      return std::nullopt;
    ConvProblem fused = problem_;
    fused.bias = true;
    fused.addend = epilogue.addend != nullptr;
    fused.relu = epilogue.relu;
    const auto engine = b.target().conv.select(fused);
    if (!engine) return std::nullopt;
    return call_cudnn(b, engine, b.per_channel(*epilogue.bias, data_.channel),
                      fused.addend ? b.packed(*epilogue.addend, order(conv_y)) : View{});
  }

 private:
  const Layout& layout(int role) const { return role == conv_w ? kernel_ : data_; }
  Ints order(int role) const {
    return problem_.channels_last ? channels_last(layout(role)) : channels_first(layout(role));
  }

  // Padding that cuDNN does not get becomes a margin of zeros around x.
  void describe(sw_allow allow) {
    problem_ = {.op = node_.op(),
                .dtype = node_.output().dtype,
                .allow = allow,
                .strides = node_.ints("strides"),
                .dilations = node_.ints("dilations")};
    widened_x_ = shapes_[conv_x];
    margin_ = Ints(widened_x_.size());
    for (int i = 0; i < data_.spatial_rank; ++i) {
      const int axis = data_.spatial[i];
      const int64_t reach = (shapes_[conv_w][kernel_.spatial[i]] - 1) * problem_.dilations[i];
      const int64_t low = node_.ints("pad_low")[i];
      const int64_t high = node_.ints("pad_high")[i];
      const int64_t room = widened_x_[axis] + 2 * low - reach - 1;
      const bool low_serves_both =
          low <= reach && room >= 0 && room / problem_.strides[i] + 1 == shapes_[conv_y][axis];
      const int64_t pad = low_serves_both ? low : std::min({low, high, reach});
      problem_.pads.push_back(pad);
      margin_[axis] = low - pad;
      if (!low_serves_both) widened_x_[axis] += low + high - 2 * pad;
    }
    for (const int role : {conv_x, conv_w, conv_y}) {
      problem_.sizes[role] = picked(shape_for_cudnn(role), channels_first(layout(role)));
    }
    if (data_.spatial_rank > 1) return;
    for (Ints& sizes : problem_.sizes) sizes.insert(2, 1);
    problem_.strides.insert(0, 1);
    problem_.dilations.insert(0, 1);
    problem_.pads.insert(0, 0);
  }

  const Ints& shape_for_cudnn(int role) const {
    return role == conv_x ? widened_x_ : shapes_[role];
  }
  View inside_margin(const View& x) const {
    return x.sliced(margin_, shapes_[conv_x], Ints(margin_.size(), 1));
  }

  // Tensor cores want the channels last; the other engines were written for channels first.
  void choose_engine(Builder& b) {
    const bool prefers_last = sdk::element_size(problem_.dtype) == 2 ||
                              (problem_.dtype == SW_F32 && (problem_.allow & SW_ALLOW_TF32) != 0);
    for (const bool channels_last : {prefers_last, !prefers_last}) {
      problem_.channels_last = channels_last;
      engine_ = b.target().conv.select(problem_);
      if (engine_) return;
    }
    sdk::log(SW_LOG_WARNING, "cuDNN has no engine that keeps the meaning of " +
                                 std::string(node_.op_name()) + "; a slow kernel takes its place");
  }

  View for_cudnn(Builder& b, int role) const {
    Term& term = *terms_[role];
    if (shape_for_cudnn(role) == term.shape) return b.prepared(term, order(role));
    View widened = b.allocate(term.dtype(), widened_x_, order(role));
    b.write(b.literal(term.dtype(), widened_x_, 0), widened);
    b.write(term, inside_margin(widened));
    return widened;
  }

  View for_kernel(Builder& b, int role) const {
    return b.prepared(*terms_[role], row_major(std::ssize(shapes_[role])));
  }

  View call_cudnn(Builder& b, const std::shared_ptr<const ConvEngine>& engine, const View& bias,
                  const View& addend) {
    const View result = views_[result_] =
        b.allocate(problem_.dtype, shape_for_cudnn(result_), order(result_));
    const View workspace = b.allocate(SW_U8, {engine->workspace_size()});
    b.emit({ConvCall{engine},
            {views_[conv_x], views_[conv_w], views_[conv_y], bias, addend, workspace}});
    return result_ == conv_x ? inside_margin(result) : result;
  }

  View launch_kernel(Builder& b) {
    View result = views_[result_] = b.allocate(problem_.dtype, shapes_[result_]);
    const ConvArguments task{
        .x = axes_of(data_, views_[conv_x]),
        .w = axes_of(kernel_, views_[conv_w]),
        .y = axes_of(data_, views_[conv_y]),
        .window = window_of(node_, picked(shapes_[conv_w], spatial_axes(kernel_))),
        .groups = node_.integer("groups"),
        .op = node_.op(),
        .type = is_float(result.dtype) ? result.dtype : sw_dtype{SW_I16},
        .result_type = result.dtype};
    b.launch(task, result.count(), {views_[conv_x], views_[conv_w], views_[conv_y]});
    return result;
  }

  Node node_;
  Layout data_;
  Layout kernel_;
  int result_;
  std::array<Ints, 3> shapes_;
  std::array<Term*, 3> terms_{};
  std::array<View, 3> views_;
  Ints widened_x_;
  Ints margin_;
  ConvProblem problem_;
  std::shared_ptr<const ConvEngine> engine_;
};

// Windows that tile x, as in a vision transformer's first layer, are the rows of a matrix. cuDNN
// takes several times as long over them.
std::optional<View> multiply_patches(Builder& b, const Node& node) {
  const sw_dtype dtype = node.output().dtype;
  if (node.op() != SW_OP_CONV || !is_float(dtype) || node.input(0).dtype != dtype ||
      node.integer("groups") > 1 || node.flag("flip"))
    return std::nullopt;
  const Layout data(node.text("data_layout"));
  const Layout kernel(node.text("kernel_layout"));
  const Ints taps = picked(shape_of(node.input(1)), spatial_axes(kernel));
  const auto all_are = [&](const char* name, int64_t value) {
    return Ints(node.ints(name)) == Ints(taps.size(), value);
  };
  if (taps != Ints(node.ints("strides")) || sdk::element_count(taps) == 1 ||
      !all_are("dilations", 1) || !all_are("pad_low", 0) || !all_are("pad_high", 0) ||
      std::max(sdk::element_count(node.input(0)), sdk::element_count(node.input(1))) > INT32_MAX) {
    return std::nullopt;
  }
  const Ints y_order = channels_last(data);
  const Ints y_shape = picked(shape_of(node.output()), y_order);
  const View x = windows_of(node, b.view(b[node.input(0)]));
  const View w =
      b.prepared(b[node.input(1)], channels_first(kernel)).permuted(channels_first(kernel));
  const int64_t terms = w.count() / w.shape[0];
  const View y = float_product(b, b.load(b.reshaped(x, {x.count() / terms, terms})),
                               b.load(w.reshaped({w.shape[0], terms})->permuted({1, 0})), dtype)
                     ->compute(b);
  return y.reshaped(y_shape)->broadcast_along(y_order, shape_of(node.output()));
}

}  // namespace

View windows_of(const Node& node, const View& x) {
  const Layout data(node.text("data_layout"));
  const Layout kernel(node.text("kernel_layout"));
  View windows = x.permuted(channels_last(data));
  for (int i = 0; i < data.spatial_rank; ++i) {
    const int64_t taps = node.input(1).shape[kernel.spatial[i]];
    windows.shape.push_back(taps);
    windows.strides.push_back(taps > 1 ? windows.strides[1 + i] * node.ints("dilations")[i] : 0);
    windows =
        windows.narrowed(1 + i, 0, node.output().shape[data.spatial[i]], node.ints("strides")[i]);
  }
  return windows;
}

void lower_conv(Builder& b, const Node& node) {
  const sw_value& y = node.output();
  if (sdk::element_count(node.input(0)) == 0 || sdk::element_count(node.input(1)) == 0) {
    return b.define(y, b.literal(y.dtype, shape_of(y), 0));
  }
  if (const std::optional<View> product = multiply_patches(b, node)) return b.define(y, *product);
  if (!is_float(y.dtype) && lower_byte_conv(b, node)) return;
  b.define(y, std::make_shared<Convolution>(b, node));
}

}  // namespace samewise::cuda
