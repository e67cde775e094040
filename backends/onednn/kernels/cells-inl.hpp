// See CellRow. Part of vector.cpp.

namespace samewise::onednn::HWY_NAMESPACE {

template <class Load>
HWY_INLINE auto gate_sum(const CellRow& row, int64_t gate, const Load& load) {
  return load(row.sums + gate * row.count) + load(row.inputs + gate * row.input_step);
}

template <class B>
HWY_INLINE B blended(B old, B update, B candidate) {
  return (B(1.0F) - update) * hyperbolic_tangent(candidate) + update * old;
}

template <CellPass Pass>
HWY_FLATTEN void update_cells(const CellRow& given) {
  const CellRow row = given;
  for_each_batch(row.count, [&](const auto& load, const auto& store) HWY_ATTR {
    const auto gate = [&](int64_t index) HWY_ATTR { return logistic(gate_sum(row, index, load)); };
    if constexpr (Pass == CellPass::lstm) {
      const auto c = gate(0) * hyperbolic_tangent(gate_sum(row, 2, load)) + gate(1) * load(row.old);
      store(c, row.state);
      store(gate(3) * hyperbolic_tangent(c), row.y);
    } else if constexpr (Pass == CellPass::gru) {
      const auto candidate =
          gate(0) * load(row.sums + 2 * row.count) + load(row.inputs + 2 * row.input_step);
      store(blended(load(row.old), gate(1), candidate), row.y);
    } else if constexpr (Pass == CellPass::gru_gates) {
      store(gate(0) * load(row.old), row.state);
      store(gate(1), row.y);
    } else {
      store(blended(load(row.old), load(row.y), gate_sum(row, 0, load)), row.y);
    }
  });
}

inline CellKernel cell_kernel(CellPass pass) {
  switch (pass) {
    case CellPass::lstm: return update_cells<CellPass::lstm>;
    case CellPass::gru: return update_cells<CellPass::gru>;
    case CellPass::gru_gates: return update_cells<CellPass::gru_gates>;
    default: return update_cells<CellPass::gru_candidate>;
  }
}

}  // namespace samewise::onednn::HWY_NAMESPACE
