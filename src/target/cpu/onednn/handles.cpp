#include "target/cpu/onednn/handles.hpp"

#include <oneapi/dnnl/dnnl_debug.h>

#include <array>

#include "base/out_of_memory.hpp"

namespace ferrule::cpu::onednn {
namespace {

dnnl_data_type_t data_type(DType dtype) {
  switch (dtype) {
    case DType::F32: return dnnl_f32;
    case DType::BF16: return dnnl_bf16;
    case DType::F16: return dnnl_f16;
    case DType::I8: return dnnl_s8;
    case DType::I32: return dnnl_s32;
    default: fail<Declined>("oneDNN has no {}", name_of(dtype));
  }
}

template <class T>
T query(const_dnnl_memory_desc_t layout, dnnl_query_t what) {
  T answer{};
  check(dnnl_memory_desc_query(layout, what, static_cast<void*>(&answer)));
  return answer;
}

std::string list(const_dnnl_memory_desc_t layout, dnnl_query_t what, dnnl_query_t length) {
  const auto* items = query<const dnnl_dim_t*>(layout, what);
  return to_string(Ints(items, items + query<int>(layout, length)));
}

void check_execution(dnnl_status_t status) {
  if (status == dnnl_out_of_memory) fail<OutOfMemory>("out of host memory, in oneDNN");
  if (status != dnnl_success) fail<RunError>("oneDNN: {}", dnnl_status2str(status));
}

}  // namespace

void check(dnnl_status_t status) {
  if (status == dnnl_unimplemented || status == dnnl_invalid_arguments) {
    fail<Declined>("oneDNN: {}", dnnl_status2str(status));
  }
  check_execution(status);
}

dnnl_engine_t engine() {
  // Never destroyed: programs that outlive main may still hold primitives.
  static dnnl_engine* const cpu = [] {
    dnnl_engine_t created = nullptr;
    check(dnnl_engine_create(&created, dnnl_cpu, 0));
    return created;
  }();
  return cpu;
}

Layout strided_layout(DType dtype, const Ints& shape, const Ints& strides) {
  return Layout(dnnl_memory_desc_create_with_strides, static_cast<int>(shape.size()), shape.data(),
                data_type(dtype), strides.data());
}

Layout any_layout(DType dtype, const Ints& shape) {
  return Layout(dnnl_memory_desc_create_with_tag, static_cast<int>(shape.size()), shape.data(),
                data_type(dtype), dnnl_format_tag_any);
}

std::string describe(const_dnnl_memory_desc_t layout) {
  if (query<dnnl_format_kind_t>(layout, dnnl_query_format_kind) != dnnl_blocked) {
    fail<Declined>("oneDNN chose a layout that cannot be named");
  }
  return format("{}{} strides {} blocks {} of {}, {} bytes",
                dnnl_dt2str(query<dnnl_data_type_t>(layout, dnnl_query_data_type)),
                list(layout, dnnl_query_dims, dnnl_query_ndims_s32),
                list(layout, dnnl_query_strides, dnnl_query_ndims_s32),
                list(layout, dnnl_query_inner_blks, dnnl_query_inner_nblks_s32),
                list(layout, dnnl_query_inner_idxs, dnnl_query_inner_nblks_s32),
                dnnl_memory_desc_get_size(layout));
}

void execute(const Primitive& primitive, std::span<const Operand> operands) {
  thread_local const Handle<dnnl_stream, dnnl_stream_destroy> stream(dnnl_stream_create, engine(),
                                                                     dnnl_stream_default_flags);
  // Threads share a primitive, so they cannot share the small objects that tell it the addresses.
  std::array<std::optional<Memory>, max_operands> memories;
  std::array<dnnl_exec_arg_t, max_operands> args{};
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto [role, layout, data] = operands[i];
    args[i] = {role, memories[i].emplace(dnnl_memory_create, layout, engine(), const_cast<void*>(data))};
  }
  check_execution(dnnl_primitive_execute(primitive, stream, static_cast<int>(operands.size()), args.data()));
}

}  // namespace ferrule::cpu::onednn
