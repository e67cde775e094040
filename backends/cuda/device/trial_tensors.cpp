#include "device/trial_tensors.hpp"

#include "plan/chain.hpp"

namespace samewise::cuda {

TrialTensors::TrialTensors(Card& card, int64_t longest_line) : card_(card) {
  allocate(line, SW_F32, {longest_line});
}

TrialTensors::~TrialTensors() { cudaStreamSynchronize(card_.own_stream()); }

void TrialTensors::allocate(int role, sw_dtype dtype, const Ints& shape, const Ints& strides) {
  views_[role] = {role, dtype, shape, strides};
  if (views_[role].count() == 0) return;
  blocks_.push_back(card_.allocate_block(views_[role].count() * sdk::element_size(dtype)));
  addresses_[role] = blocks_.back().get();
}

void TrialTensors::fill(int role, int64_t axis, const std::vector<float>& values) {
  if (addresses_[role] == nullptr) return;
  copy(addresses_[line], values.data(), values.size(), cudaMemcpyHostToDevice);
  const View source = views_[line].narrowed(0, 0, std::ssize(values));
  convert(source.spread({axis}, views_[role].shape), views_[role]);
}

std::vector<float> TrialTensors::read(int role, int64_t axis, const Ints& start) {
  const View& all = views_[role];
  const View source = all.sliced(start, all.shape, Ints(all.rank(), 1)).transposed({axis});
  convert(source, views_[line].narrowed(0, 0, source.count()));
  std::vector<float> values(source.count());
  copy(values.data(), addresses_[line], values.size(), cudaMemcpyDeviceToHost);
  return values;
}

void TrialTensors::convert(const View& from, const View& to) {
  Term source = term_in(from);
  Term cast = cast_term(source, to.dtype);
  const Step step = chain_step({&source, &cast}, to);
  card_.launch(std::get<KernelCall>(step.call), operands_of(step, addresses_), card_.own_stream());
}

void TrialTensors::copy(void* to, const void* from, size_t count, cudaMemcpyKind kind) {
  SW_CHECKED(cudaMemcpyAsync, to, from, count * sizeof(float), kind, card_.own_stream());
  SW_CHECKED(cudaStreamSynchronize, card_.own_stream());
}

}  // namespace samewise::cuda
