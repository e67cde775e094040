// matmul: each matrix of the batch is cut into tiles, and each tile is one product.
#include "programs.hpp"

namespace samewise::openblas {
namespace {

template <class T>
Matrix<T> matrix_at(const sw_view& view, int64_t index) {
  T* data = sdk::origin<T>(view);
  const uint32_t rows = view.rank - 2;
  for (uint32_t axis = rows; axis-- > 0;) {
    data += index % view.shape[axis] * view.strides[axis];
    index /= view.shape[axis];
  }
  return {data, view.shape[rows], view.shape[rows + 1], view.strides[rows], view.strides[rows + 1]};
}

struct Tile {
  int64_t height, width;
};

// Each tile packs its own rows of a and columns of b, so the best is the nearest to a square.
Tile tile_for(int64_t m, int64_t n, int64_t pieces) {
  Tile best{m, n};
  for (int64_t down = 1; down <= pieces; ++down) {
    if (pieces % down != 0) continue;
    const Tile tile{divide_up(m, down), divide_up(n, pieces / down)};
    if (tile.height + tile.width <= best.height + best.width) best = tile;
  }
  return best;
}

template <class T>
class Matmul final : public sdk::Program {
 public:
  Matmul(const sdk::Node& node, uint64_t max_threads)
      : m_(sdk::shape(node.output()).end()[-2]),
        n_(sdk::shape(node.output()).back()),
        k_(sdk::shape(node.input(0)).back()),
        batch_(sdk::element_count(node.output()) / (m_ * n_)),
        scratch_(gemm_scratch(m_, n_, k_)),
        max_threads_(max_threads) {}

  uint64_t workspace_size() const override { return max_threads_ * scratch_ * sizeof(T); }

  void run(const sw_run_args& args) const override {
    if (k_ == 0) {
      std::fill_n(sdk::origin<T>(*args.outputs[0]), batch_ * m_ * n_, T{0});
      return;
    }
    const int64_t workers = useful_threads(args.threads, batch_ * m_ * n_, k_);
    const Tile tile = tile_for(m_, n_, pieces_for(batch_, workers));
    const int64_t down = divide_up(m_, tile.height);
    const int64_t across = divide_up(n_, tile.width);
    const auto multiply = [&](int64_t item, T* scratch) {
      const int64_t index = item / (down * across);
      const int64_t row = item / across % down * tile.height;
      const int64_t column = item % across * tile.width;
      gemm(matrix_at<const T>(*args.inputs[0], index).block(row, 0, tile.height, k_),
           matrix_at<const T>(*args.inputs[1], index).block(0, column, k_, tile.width),
           matrix_at<T>(*args.outputs[0], index).block(row, column, tile.height, tile.width), false,
           scratch);
    };
    for_each_item(args, workers, batch_ * down * across, static_cast<T*>(args.workspace), scratch_,
                  multiply);
  }

 private:
  int64_t m_, n_, k_, batch_, scratch_;
  uint64_t max_threads_;
};

}  // namespace

std::unique_ptr<sdk::Program> compile_matmul(const sdk::Node& node, uint64_t max_threads) {
  if (node.output().dtype == SW_F32) return std::make_unique<Matmul<float>>(node, max_threads);
  return std::make_unique<Matmul<double>>(node, max_threads);
}

}  // namespace samewise::openblas
