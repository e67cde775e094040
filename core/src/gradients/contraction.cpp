// Matmul and the three convolutions, each of whose gradients is one of the other two.
#include "gradients/rule.hpp"
#include "ops/layout.hpp"

namespace samewise::core {
namespace {

// A sum of 16-bit operands may have an f32 result. Its gradient is not narrowed to meet them.
Term in_seed_type(Backward& b, size_t operand) {
  return cast(b.operand(operand), b.result().dtype());
}

void matmul_rule(Backward& b) {
  if (b.wants(0)) b.give(0, matmul(b.seed(), matrix_transpose(in_seed_type(b, 1))));
  if (b.wants(1)) b.give(1, matmul(matrix_transpose(in_seed_type(b, 0)), b.seed()));
}

// The three ops with the geometry of the node.
class Convolutions {
 public:
  explicit Convolutions(Backward& b) : b_(b), attributes_(b.list) {
    std::erase_if(attributes_, [](const Attribute& a) {
      return a.name == "output_size" || a.name == "kernel_size";
    });
  }

  Term y(const Term& x, const Term& w) const { return b_.add(SW_OP_CONV, {x, w}, attributes_); }

  Term dx(const Term& dy, const Term& w, const Ints& x) const {
    const Layout layout = Layout::parse(b_.text("data_layout"), "NC", "data_layout");
    return b_.add(SW_OP_CONV_TRANSPOSE, {dy, w}, with({"output_size", layout.spatial_sizes(x)}));
  }

  Term dw(const Term& x, const Term& dy, const Ints& w) const {
    const Layout layout = Layout::parse(b_.text("kernel_layout"), "OI", "kernel_layout");
    return b_.add(SW_OP_CONV_WEIGHT_GRAD, {x, dy}, with({"kernel_size", layout.spatial_sizes(w)}));
  }

 private:
  std::vector<Attribute> with(Attribute size) const {
    std::vector<Attribute> all = attributes_;
    all.push_back(std::move(size));
    return all;
  }

  Backward& b_;
  std::vector<Attribute> attributes_;
};

// The weights come first: that is the last use of x, whose memory dx can then take.
void conv_rule(Backward& b) {
  const Convolutions conv(b);
  if (b.wants(1)) b.give(1, conv.dw(in_seed_type(b, 0), b.seed(), b.operand(1).shape()));
  if (b.wants(0)) b.give(0, conv.dx(b.seed(), in_seed_type(b, 1), b.operand(0).shape()));
}

void conv_transpose_rule(Backward& b) {
  const Convolutions conv(b);
  if (b.wants(1)) b.give(1, conv.dw(b.seed(), in_seed_type(b, 0), b.operand(1).shape()));
  if (b.wants(0)) b.give(0, conv.y(b.seed(), in_seed_type(b, 1)));
}

void conv_weight_grad_rule(Backward& b) {
  const Convolutions conv(b);
  if (b.wants(0)) b.give(0, conv.dx(in_seed_type(b, 1), b.seed(), b.operand(0).shape()));
  if (b.wants(1)) b.give(1, conv.y(in_seed_type(b, 0), b.seed()));
}

}  // namespace

Rules contraction_rules() {
  return {{SW_OP_MATMUL, matmul_rule},
          {SW_OP_CONV, conv_rule},
          {SW_OP_CONV_TRANSPOSE, conv_transpose_rule},
          {SW_OP_CONV_WEIGHT_GRAD, conv_weight_grad_rule}};
}

}  // namespace samewise::core
