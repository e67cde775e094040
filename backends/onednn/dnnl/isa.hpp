// The instruction set that oneDNN uses, after ONEDNN_MAX_CPU_ISA has capped it.
#pragma once

#include <oneapi/dnnl/dnnl.h>

namespace samewise::onednn {

// Each set's bits include those of the sets that it extends.
inline bool dnnl_uses(dnnl_cpu_isa_t isa) { return (dnnl_get_effective_cpu_isa() & isa) == isa; }
inline bool dnnl_uses_avx2() { return dnnl_uses(dnnl_cpu_isa_avx2); }
inline bool dnnl_uses_avx512() { return dnnl_uses(dnnl_cpu_isa_avx512_core); }
// oneDNN computes f32 products in bf16 only with AMX.
inline bool dnnl_can_use_bf16() { return dnnl_uses(dnnl_cpu_isa_avx512_core_amx); }

}  // namespace samewise::onednn
