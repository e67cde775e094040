# Simulated: the backend's own tests, and then the suite.
samewise_add_tests(cuda
  SOURCES attention_test.cpp control_test.cpp decoder_test.cpp device_test.cpp failure_test.cpp
          in_place_test.cpp kernel_test.cpp meaning_test.cpp product_test.cpp ../hardware/decoder.cpp
  LIBRARIES samewise::onnx samewise_cuda_host samewise_cuda_simulator
  NEEDS samewise_reference)

# The whole suite takes minutes under the sanitizers. These ops reach every kernel and library
# call, and the chain's steps that could overflow.
if(SAMEWISE_SANITIZE)
  set(some_ops --ops div,shift_left,shift_right,cast,pad,update_slice,gather,scatter,sort
    --ops arg_reduce,cumulative,softmax,group_norm,matmul,conv,max_pool,random_bits
    --ops layer_norm,attention,gelu,packed_matmul,cache_attention,quantize)
endif()
add_test(NAME cuda_conforms
  COMMAND samewise_cli conform --backends $<TARGET_FILE:samewise_simulated-gpu> ${some_ops})
set_tests_properties(cuda_conforms PROPERTIES
  LABELS native TIMEOUT 900 FAIL_REGULAR_EXPRESSION "declined;simulated device:")

if(NOT TARGET samewise_cuda OR NOT light_resnet50)
  return()
endif()

# Planned.
find_package(nlohmann_json REQUIRED)
samewise_add_tests(cuda_planned
  SOURCES planned_test.cpp pip_folders_test.cpp
  LIBRARIES samewise::conformance samewise::onnx samewise_cuda_host samewise_cuda_real nlohmann_json::nlohmann_json)
target_compile_definitions(cuda_planned_tests PRIVATE LIGHT_RESNET50="${light_resnet50}"
  H100_PROFILE="${CMAKE_CURRENT_SOURCE_DIR}/h100.json")

# Compiled, ResNet-50 on the simulated device, and the bundle for real hardware.
samewise_add_pytest(cuda_machine_code test_machine_code.py)
samewise_add_pytest(cuda_commands test_cuda_commands.py)
add_test(NAME cuda_bundle COMMAND ${make_cuda_bundle})
set_tests_properties(cuda_bundle PROPERTIES FIXTURES_SETUP cuda_bundle)
set_tests_properties(cuda_commands PROPERTIES FIXTURES_REQUIRED cuda_bundle)
