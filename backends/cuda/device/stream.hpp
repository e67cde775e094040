// A CUDA stream, with the handles and scratch memory that its runs use.
#pragma once

#include <samewise/sdk/memory.hpp>

#include "device/card.hpp"
#include "device/replay.hpp"
#include "libraries/blas.hpp"

namespace samewise::cuda {

// A device of this backend, as another one's stream sees it.
class CardOwner : public sdk::MemoryDevice {
 public:
  virtual Card& card() = 0;
};

class Event final : public sdk::Event {
 public:
  explicit Event(const Card& card);
  cudaEvent_t get() const { return event_.get(); }

 private:
  OwnedEvent event_;
};

class Stream final : public sdk::MemoryStream {
 public:
  Stream(Card& card, Graphs graphs);
  Stream(Card& card, Graphs graphs, cudaStream_t imported);
  ~Stream() override;

  void copy_to_device(void* to, const void* from, uint64_t size) override;
  void copy_to_host(void* to, const void* from, uint64_t size) override;
  void copy_within(void* to, const void* from, uint64_t size) override;
  void copy_peer(void* to, sdk::MemoryDevice& source, const void* from, uint64_t size) override;
  void wait() override;
  void record_event(sdk::Event& event) override;
  void await_event(sdk::Event& event) override;
  void* export_stream() override;

  cudaStream_t get() const { return stream_; }

  // The rest need the card to be the current device. `addresses` has one for each buffer.
  void enqueue(const Step& step, std::span<char* const> addresses);
  void enqueue_plan(const Plan& plan, uint64_t program, const std::vector<char*>& addresses);
  // Valid for the work that is enqueued until the next call.
  char* staging(int64_t bytes);
  // The caller's to fill; kept here so that a warm run allocates nothing.
  std::vector<char*>& addresses() { return addresses_; }

 private:
  void share();
  cudnnHandle_t cudnn();
  const Blas& blas();

  Card& card_;
  OwnedStream owned_;
  cudaStream_t stream_;
  Graphs graph_mode_;
  Transfers transfers_{card_.pinned()};
  Owned<cudnnHandle_t, cudnnDestroy> cudnn_;
  DeviceMemory blas_workspace_;
  std::optional<Blas> blas_;
  GraphCache graphs_;
  void* staging_ = nullptr;
  int64_t staging_bytes_ = 0;
  std::vector<char*> addresses_;
};

}  // namespace samewise::cuda
