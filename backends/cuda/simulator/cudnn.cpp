// The cuDNN functions that the backend calls. The heuristics list the least exact engines first,
// and each engine does what its notes permit.
#include <algorithm>

#include "simulator/cudnn_graph.hpp"

using namespace samewise::cuda::simulator;

struct cudnnContext : Object {
  cudaStream_t stream = nullptr;
};

struct samewise::cuda::simulator::Engine {
  std::vector<cudnnBackendNumericalNote_t> notes = {};
  std::vector<cudnnBackendBehaviorNote_t> behaviour = {};
  bool is_supported = true;  // The heuristics may list one whose plan is then refused.

  bool has(cudnnBackendNumericalNote_t note) const { return std::ranges::count(notes, note) > 0; }
  bool has(Setup::Flaw flaw) const {
    return !has(CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP) && machine().setup.flaw == flaw;
  }
};

namespace {

constexpr int64_t engine_workspace = 1000;

struct Descriptor : Object {
  Attributes attributes;
};

Attributes& attributes_of(cudnnBackendDescriptor_t descriptor) {
  return static_cast<Descriptor*>(descriptor)->attributes;
}

template <class Body>
cudnnStatus_t cudnn_call(const char* function, const Body& body) {
  return simulate(function, static_cast<cudnnStatus_t>(machine().setup.cudnn_failure), body);
}

std::vector<const Engine*> engines_on_offer() {
  constexpr auto keeps_nan = CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP;
  static const Engine all[] = {{{keeps_nan}, {CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION}},
                               {{keeps_nan, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS}},
                               {{keeps_nan, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION}},
                               {{keeps_nan, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}},
                               {{keeps_nan, CUDNN_NUMERICAL_NOTE_FFT}},
                               {{keeps_nan, CUDNN_NUMERICAL_NOTE_WINOGRAD}},
                               {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE}},
                               {{}, {}, false},
                               {},
                               {{keeps_nan}}};
  std::vector<const Engine*> offered;
  for (const Engine& engine : all) {
    if (machine().setup.has_engines) offered.push_back(&engine);
  }
  return offered;
}

Numerics numerics_of(const Engine& engine, const Convolution& conv) {
  const bool is_f32 = conv.arrays[0].type == Precision::f32;
  Numerics numerics{conv.sums};
  if (is_f32 && engine.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)) numerics.inputs = Precision::tf32;
  if (engine.has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS)) numerics.inputs = Precision::f16;
  if (engine.has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) || conv.sums == Precision::f16) {
    numerics.partial_sums = Precision::f16;
  }
  numerics.varies = engine.has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
  numerics.perturbs = numerics.varies || engine.has(CUDNN_NUMERICAL_NOTE_FFT) ||
                      engine.has(CUDNN_NUMERICAL_NOTE_WINOGRAD);
  numerics.relu_drops_nan = engine.has(Setup::Flaw::drops_nan);
  numerics.rounds_twice = engine.has(Setup::Flaw::rounds_twice);
  numerics.mixes_groups = engine.has(Setup::Flaw::mixes_groups);
  numerics.loses_minus_infinity = engine.has(Setup::Flaw::loses_minus_infinity);
  return numerics;
}

// 0 for a descriptor.
size_t size_of(cudnnBackendAttributeType_t type) {
  switch (type) {
    case CUDNN_TYPE_BACKEND_DESCRIPTOR: return 0;
    case CUDNN_TYPE_BOOLEAN: return 1;
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE: return 8;
    default: return 4;
  }
}

template <class T>
int64_t give(const std::vector<T>& values, int64_t room, void* elements) {
  std::copy_n(values.begin(), std::min(room, std::ssize(values)), static_cast<T*>(elements));
  return std::ssize(values);
}

// Fills the caller's descriptors, each with one of the engines.
int64_t give_engines(const Attributes& source, const std::vector<const Engine*>& engines,
                     cudnnBackendDescriptorType_t kind, int64_t room, void* elements) {
  for (int64_t i = 0; i < std::min(room, std::ssize(engines)); ++i) {
    Attributes& target = attributes_of(static_cast<cudnnBackendDescriptor_t*>(elements)[i]);
    require(target.kind == kind, "the descriptor to fill is of the wrong kind");
    target = {kind, true, {}, source.referred, engines[i]};
  }
  return std::ssize(engines);
}

void require_current_handle(const Attributes& descriptor, int name) {
  const auto handle = descriptor.get<uintptr_t>(static_cast<Attributes::Name>(name));
  reinterpret_cast<cudnnHandle_t>(handle)->require_current();
}

}  // namespace

size_t cudnnGetVersion() { return machine().setup.cudnn_version; }
size_t cudnnGetCudartVersion() { return machine().setup.cudnn_built_for; }
void cudnnGetLastErrorString(char* message, size_t) { *message = 0; }
const char* cudnnGetErrorString(cudnnStatus_t) {
  return "CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return cudnn_call(__func__, [&] { *handle = new cudnnContext; });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return simulate_always(__func__, CUDNN_STATUS_INTERNAL_ERROR, [&] { delete handle; });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return cudnn_call(__func__, [&] { handle->stream = stream; });
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind,
                                           cudnnBackendDescriptor_t* descriptor) {
  return cudnn_call(__func__, [&] { *descriptor = new Descriptor{{}, {kind}}; });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  return simulate_always(__func__, CUDNN_STATUS_INTERNAL_ERROR,
                         [&] { delete static_cast<Descriptor*>(descriptor); });
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* elements) {
  return cudnn_call(__func__, [&] {
    Attributes& attributes = attributes_of(descriptor);
    require(!attributes.is_final, "the descriptor is already final");
    if (size_of(type) > 0) {
      attributes.bytes[name].assign(static_cast<const char*>(elements), count * size_of(type));
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      const Attributes& other = attributes_of(static_cast<void* const*>(elements)[i]);
      require(other.is_final, "a descriptor that is referred to is not final");
      attributes.referred[name].push_back(std::make_shared<Attributes>(other));
    }
  });
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  return cudnn_call(__func__, [&] {
    Attributes& attributes = attributes_of(descriptor);
    if (attributes.kind == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
      require_current_handle(attributes, CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
      describe(attributes, nullptr);
    } else if (attributes.kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
      require_current_handle(attributes, CUDNN_ATTR_EXECUTION_PLAN_HANDLE);
      const Engine& engine = *attributes.other(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine;
      require(engine.behaviour.empty(), "the plan calls a compiler");
      if (!engine.is_supported) return CUDNN_STATUS_NOT_SUPPORTED;
    }
    attributes.is_final = true;
    return CUDNN_STATUS_SUCCESS;
  });
}
#pragma GCC diagnostic pop

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t, int64_t room, int64_t* count,
                                       void* elements) {
  const auto answer = [&](const Attributes& source) {
    require(source.is_final, "the descriptor is not final");
    switch (name) {
      case CUDNN_ATTR_ENGINEHEUR_RESULTS:
        return give_engines(source, engines_on_offer(), CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, room,
                            elements);
      case CUDNN_ATTR_ENGINECFG_ENGINE:
        return give_engines(source, {source.engine}, CUDNN_BACKEND_ENGINE_DESCRIPTOR, room,
                            elements);
      case CUDNN_ATTR_ENGINE_GLOBAL_INDEX: return give(std::vector<int64_t>{1}, room, elements);
      case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE: return give(source.engine->notes, room, elements);
      case CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE: return give(source.engine->behaviour, room, elements);
      case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
        return give(std::vector{engine_workspace}, room, elements);
      default: throw Fault{"the attribute is not simulated"};
    }
  };
  return cudnn_call(__func__, [&] { *count = answer(attributes_of(descriptor)); });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t variants) {
  return cudnn_call(__func__, [&] {
    handle->require_current();
    static_cast<Descriptor*>(plan)->require_current();
    const Attributes& pack = attributes_of(variants);
    require(attributes_of(plan).is_final && pack.is_final, "a descriptor is not final");
    const Attributes& choice = attributes_of(plan).other(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
    if (choice.engine->has(Setup::Flaw::cannot_launch)) return CUDNN_STATUS_EXECUTION_FAILED_CUDART;
    const Convolution conv = describe(choice.other(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH), &pack);
    const Numerics numerics = numerics_of(*choice.engine, conv);
    const auto workspace = pack.get<uintptr_t>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
    require(workspace % 256 == 0, "the workspace is not aligned");
    current_queue(handle->stream).add([=](const Queue& queue) {
      char* scratch = queue.resolve(reinterpret_cast<void*>(workspace), engine_workspace);
      std::memset(scratch, 0xFF, engine_workspace);
      compute(queue, conv, numerics);
      std::memset(scratch, 0xFF, engine_workspace);
    });
    return CUDNN_STATUS_SUCCESS;
  });
}
