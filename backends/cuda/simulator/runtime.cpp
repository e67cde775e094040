// The CUDA runtime's functions that the backend calls.
#include <array>
#include <cstring>

#include "simulator/machine.hpp"

using namespace samewise::cuda::simulator;

struct CUstream_st : Object {
  std::shared_ptr<Queue> queue = std::make_shared<Queue>(device);
};
struct CUevent_st : Object {
  std::shared_ptr<Queue> queue;
  uint64_t mark = 0;
};
struct CUmemPoolHandle_st : Object {};
struct CUgraph_st : Object {
  std::vector<Work> work;
};
struct CUgraphExec_st : CUgraph_st {};

namespace {

constexpr char poison = '\xFF';  // NaN in every float type.

template <class Body>
cudaError_t runtime_call(const char* function, const Body& body) {
  return simulate(function, cudaErrorUnknown, body);
}

template <class T>
cudaError_t destroy(const char* function, T* object) {
  return simulate_always(function, cudaErrorUnknown, [&] { delete object; });
}

// cudaStreamLegacy and cudaStreamPerThread stand for a stream of the current device. As here no
// other stream is blocking, work on the first only follows that on the second.
cudaStream_t actual(cudaStream_t stream) {
  if (stream != cudaStreamLegacy && stream != cudaStreamPerThread) return stream;
  static auto& defaults = *new std::map<int, std::array<CUstream_st, 2>>;
  auto& [legacy, per_thread] = defaults[current_device()];
  if (stream == cudaStreamPerThread) return &per_thread;
  legacy.queue->add([other = per_thread.queue, mark = per_thread.queue->end()](const Queue&) {
    other->run_until(mark);
  });
  return &legacy;
}

void add_copy(cudaStream_t stream, void* to, std::optional<int> to_device, const void* from,
              std::optional<int> from_device, size_t size) {
  current_queue(stream).add([=](const Queue& queue) {
    std::memcpy(to_device ? queue.resolve(to, size, *to_device) : to,
                from_device ? queue.resolve(from, size, *from_device) : from, size);
  });
}

Work launch_of(const void* entry, dim3 grid, dim3 block, void** parameters) {
  require(grid.x > 0 && grid.x <= INT32_MAX && block.x > 0 && block.x <= 1024,
          "the grid is empty, or too large");
  const auto& kernel = *static_cast<const HostKernel*>(entry);
  const std::string arguments(static_cast<const char*>(parameters[0]), kernel.argument_bytes);
  return [=](const Queue& queue) {
    kernel.run(arguments.data(), queue, static_cast<int>(grid.x), static_cast<int>(block.x));
  };
}

}  // namespace

Queue& samewise::cuda::simulator::current_queue(cudaStream_t stream) {
  require(stream != nullptr, "work went to the default stream");
  stream = actual(stream);
  stream->require_current();
  return *stream->queue;
}

const char* cudaGetErrorName(cudaError_t status) {
  if (status == cudaErrorIllegalAddress) return "cudaErrorIllegalAddress";
  return status == cudaErrorMemoryAllocation ? "cudaErrorMemoryAllocation" : "cudaErrorUnknown";
}

cudaError_t cudaDriverGetVersion(int* version) {
  return runtime_call(__func__, [&] { *version = machine().setup.driver_version; });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return runtime_call(__func__, [&] {
    if (machine().setup.driver_version < 13000) return cudaErrorInsufficientDriver;
    *count = machine().setup.cards;
    return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* card, int) {
  return runtime_call(__func__, [&] {
    std::strcpy(card->name, "Simulated card");
    card->major = machine().setup.capability / 10;
    card->minor = machine().setup.capability % 10;
    card->totalGlobalMem = machine().setup.memory;
    card->multiProcessorCount = 4;  // Few, so that threads often take several items.
    card->memoryPoolsSupported = 1;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return runtime_call(__func__, [&] { *device = current_device(); });
}

cudaError_t cudaSetDevice(int device) {
  return runtime_call(__func__, [&] {
    require(device >= 0 && device < machine().setup.cards, "there is no such device");
    current_device() = device;
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return runtime_call(__func__, [&] { *stream = new CUstream_st; });
}

cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  return runtime_call(__func__, [&] { *device = actual(stream)->device; });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return simulate_always(__func__, cudaErrorUnknown, [&] {
    stream->queue->run_until(stream->queue->end());
    delete stream;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return simulate_always(__func__, cudaErrorUnknown, [&] {
    Queue& queue = *actual(stream)->queue;
    require(!queue.captured, "a stream was waited for during its capture");
    queue.run_until(queue.end());
    return queue.has_failed ? cudaErrorIllegalAddress : cudaSuccess;
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return runtime_call(__func__, [&] { *event = new CUevent_st; });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(__func__, event); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    event->require_current();
    event->mark = current_queue(stream).end();
    event->queue = actual(stream)->queue;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return simulate_always(__func__, cudaErrorUnknown, [&] {
    if (event->queue) event->queue->run_until(event->mark);
    return event->queue && event->queue->has_failed ? cudaErrorIllegalAddress : cudaSuccess;
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return runtime_call(__func__, [&] {
    current_queue(stream).add([other = event->queue, mark = event->mark](const Queue&) {
      if (other) other->run_until(mark);
    });
  });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return runtime_call(__func__, [&] {
    require(properties->allocType == cudaMemAllocationTypePinned &&
                properties->location.type == cudaMemLocationTypeDevice,
            "the pool is not of device memory");
    *pool = new CUmemPoolHandle_st;
    (*pool)->device = properties->location.id;
  });
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) { return destroy(__func__, pool); }

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) {
  return runtime_call(__func__, [] {});
}

// It reserves no more than it uses.
cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr, void* value) {
  return runtime_call(__func__, [&] {
    *static_cast<uint64_t*>(value) = machine().bytes_in_use(pool->device, pool);
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return runtime_call(__func__, [&] {
    *total = machine().setup.memory;
    *free = *total - machine().bytes_in_use(current_device());
  });
}

cudaError_t cudaMallocFromPoolAsync(void** address, size_t size, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  return simulate(__func__, cudaErrorMemoryAllocation, [&] {
    Machine& m = machine();
    Queue& queue = current_queue(stream);
    require(size > 0, "no bytes were asked for");
    if (size > m.setup.memory - m.bytes_in_use(pool->device)) return cudaErrorMemoryAllocation;
    const uintptr_t start = m.next_address + 256;  // Aligned to what is promised, and no more.
    m.next_address += (size / 512 + 2) * 512;
    Allocation& allocation = m.memory[start] = {pool->device, pool, size};
    queue.add([&allocation](const Queue&) {
      allocation.bytes = std::make_unique_for_overwrite<char[]>(allocation.size);
      std::memset(allocation.bytes.get(), poison, allocation.size);
    });
    *address = reinterpret_cast<void*>(start);
    return cudaSuccess;
  });
}

// On an idle stream it takes effect at once: the worst for work that still waits on another.
cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) {
  return simulate_always(__func__, cudaErrorUnknown, [&] {
    Queue& queue = *stream->queue;
    queue.add([address](const Queue&) {
      require(machine().memory.erase(reinterpret_cast<uintptr_t>(address)) == 1,
              "what was freed is no allocation");
    });
    if (queue.pending.size() == 1) queue.run_until(queue.end());
  });
}

cudaError_t cudaHostAlloc(void** address, size_t size, unsigned) {
  return runtime_call(__func__, [&] {
    auto bytes = std::make_unique_for_overwrite<char[]>(size);
    *address = bytes.get();
    machine().pinned[*address] = std::move(bytes);
  });
}

cudaError_t cudaFreeHost(void* address) {
  return simulate_always(__func__, cudaErrorUnknown, [&] {
    require(machine().pinned.erase(address) == 1, "what was freed is not pinned");
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    if (kind != cudaMemcpyDeviceToDevice &&
        !machine().pinned.contains(kind == cudaMemcpyHostToDevice ? from : to))
      ++machine().calls["a pageable copy"];
    machine().copied_bytes += static_cast<int64_t>(size);
    const auto device_unless = [](bool is_host) {
      return is_host ? std::nullopt : std::optional(current_device());
    };
    add_copy(stream, to, device_unless(kind == cudaMemcpyDeviceToHost), from,
             device_unless(kind == cudaMemcpyHostToDevice), size);
  });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                size_t size, cudaStream_t stream) {
  return runtime_call(__func__, [&] { add_copy(stream, to, to_device, from, from_device, size); });
}

cudaError_t cudaLaunchKernel(const void* entry, dim3 grid, dim3 block, void** parameters, size_t,
                             cudaStream_t stream) {
  return runtime_call(
      __func__, [&] { current_queue(stream).add(launch_of(entry, grid, block, parameters)); });
}

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned) {
  return runtime_call(__func__, [&] { *graph = new CUgraph_st; });
}

// A node's handle is its number, counted from 1.
cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* earlier, size_t count,
                                   const cudaKernelNodeParams* launch) {
  return runtime_call(__func__, [&] {
    graph->require_current();
    require((count > 0 ? reinterpret_cast<size_t>(earlier[0]) : 0) == graph->work.size(),
            "a node may run beside the one before it");
    graph->work.push_back(
        launch_of(launch->func, launch->gridDim, launch->blockDim, launch->kernelParams));
    *node = reinterpret_cast<cudaGraphNode_t>(graph->work.size());
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return runtime_call(__func__, [&] {
    *status = current_queue(stream).captured ? cudaStreamCaptureStatusActive
                                             : cudaStreamCaptureStatusNone;
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return runtime_call(__func__, [&] {
    require(!current_queue(stream).captured, "the stream is already being captured");
    stream->queue->captured.emplace();
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  std::vector<Work> work = std::move(*stream->queue->captured);
  stream->queue->captured.reset();
  return runtime_call(__func__, [&] {
    *graph = new CUgraph_st;
    (*graph)->work = std::move(work);
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph, unsigned long long) {
  return runtime_call(__func__, [&] {
    *runnable = new CUgraphExec_st;
    (*runnable)->work = graph->work;
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    runnable->require_current();
    require(!current_queue(stream).captured, "a graph was launched into a capture");
    for (const Work& work : runnable->work) current_queue(stream).add(work);
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(__func__, graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable) { return destroy(__func__, runnable); }
