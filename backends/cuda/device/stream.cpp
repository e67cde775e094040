#include "device/stream.hpp"

#include "device/launch.hpp"

namespace samewise::cuda {

Event::Event(const Card& card) {
  const DeviceGuard guard(card.index());
  event_ = make_event();
}

Stream::Stream(Card& card, Graphs graphs) : card_(card), graph_mode_(graphs) {
  const DeviceGuard guard(card_.index());
  owned_ = make_stream();
  stream_ = owned_.get();
}

Stream::Stream(Card& card, Graphs graphs, cudaStream_t imported)
    : card_(card), stream_(imported), graph_mode_(graphs) {
  share();
  const DeviceGuard guard(card_.index());
  int device = 0;
  SW_CHECKED(cudaStreamGetDevice, imported, &device);
  if (device != card.index()) {
    throw sdk::Error(SW_INVALID_ARGUMENT, "the stream is of device " + std::to_string(device) +
                                              ", not of device " + std::to_string(card.index()));
  }
}

// Core has waited for the stream.
Stream::~Stream() {
  const DeviceGuard guard(card_.index(), std::nothrow);
  transfers_.finish(false);
  graphs_ = {};
  blas_.reset();
  cudnn_.reset();
  if (staging_ != nullptr) card_.free(staging_, std::nullopt);
  owned_.reset();
}

void Stream::copy_to_device(void* to, const void* from, uint64_t size) {
  const DeviceGuard guard(card_.index());
  transfers_.upload(stream_, static_cast<char*>(to), static_cast<const char*>(from), size);
}

void Stream::copy_to_host(void* to, const void* from, uint64_t size) {
  const DeviceGuard guard(card_.index());
  transfers_.download(stream_, static_cast<char*>(to), static_cast<const char*>(from), size);
}

void Stream::copy_within(void* to, const void* from, uint64_t size) {
  const DeviceGuard guard(card_.index());
  SW_CHECKED(cudaMemcpyAsync, to, from, size, cudaMemcpyDeviceToDevice, stream_);
}

void Stream::copy_peer(void* to, sdk::MemoryDevice& source, const void* from, uint64_t size) {
  const DeviceGuard guard(card_.index());
  const int source_index = static_cast<CardOwner&>(source).card().index();
  SW_CHECKED(cudaMemcpyPeerAsync, to, card_.index(), from, source_index, size, stream_);
}

// After a failure the caller frees what the work touches, so nothing may keep this from waiting.
void Stream::wait() {
  const DeviceGuard guard(card_.index(), std::nothrow);
  const cudaError_t status = cudaStreamSynchronize(stream_);
  transfers_.finish(status == cudaSuccess);
  check(status, "cudaStreamSynchronize");
}

void Stream::record_event(sdk::Event& event) {
  const DeviceGuard guard(card_.index());
  SW_CHECKED(cudaEventRecord, static_cast<Event&>(event).get(), stream_);
}

void Stream::await_event(sdk::Event& event) {
  const DeviceGuard guard(card_.index());
  SW_CHECKED(cudaStreamWaitEvent, stream_, static_cast<Event&>(event).get(), 0);
}

// A capture would take in what another thread enqueues.
void Stream::share() { graph_mode_ = std::min(graph_mode_, Graphs::built); }

void* Stream::export_stream() {
  share();
  return stream_;
}

cudnnHandle_t Stream::cudnn() {
  if (cudnn_) return cudnn_.get();
  cudnnHandle_t handle = nullptr;
  SW_CHECKED(cudnnCreate, &handle);
  Owned<cudnnHandle_t, cudnnDestroy> owned(handle);
  SW_CHECKED(cudnnSetStream, handle, stream_);
  cudnn_ = std::move(owned);
  return handle;
}

// With a workspace of its own, cuBLAS gives the same bits whatever other streams are doing.
const Blas& Stream::blas() {
  if (blas_) return *blas_;
  const size_t size = size_t{card_.properties().major >= 9 ? 32U : 4U} << 20U;
  blas_workspace_ = card_.allocate_block(size);
  return blas_.emplace(stream_, blas_workspace_.get(), size);
}

char* Stream::staging(int64_t bytes) {
  if (bytes > staging_bytes_) {
    if (staging_ != nullptr) card_.free(std::exchange(staging_, nullptr), stream_);
    staging_bytes_ = 0;
    staging_ = card_.allocate(bytes);
    staging_bytes_ = bytes;
  }
  return static_cast<char*>(staging_);
}

void Stream::enqueue(const Step& step, std::span<char* const> addresses) {
  const auto operands = operands_of(step, addresses);
  if (const auto* kernel = std::get_if<KernelCall>(&step.call)) {
    KernelLaunch(card_, *kernel, operands).enqueue(stream_);
  } else if (const auto* gemm = std::get_if<GemmCall>(&step.call)) {
    blas().multiply(*gemm, operands.data());
  } else if (const auto* fused = std::get_if<FusedGemmCall>(&step.call)) {
    fused->engine->enqueue(stream_, operands.data());
  } else {
    std::get<ConvCall>(step.call).engine->enqueue(cudnn(), operands.data());
  }
}

void Stream::enqueue_plan(const Plan& plan, uint64_t program, const std::vector<char*>& addresses) {
  const auto one = [&](const Step& step) { enqueue(step, addresses); };
  graphs_.run({card_, stream_, plan, program, addresses, std::cref(one)}, graph_mode_);
}

}  // namespace samewise::cuda
