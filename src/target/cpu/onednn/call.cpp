#include "target/cpu/onednn/call.hpp"

#include <array>

#include "target/cpu/host.hpp"

namespace ferrule::cpu::onednn {
namespace {

int64_t bytes_of(const_dnnl_memory_desc_t layout) {
  return static_cast<int64_t>(dnnl_memory_desc_get_size(layout));
}

/// Threads share a primitive, so each brings its own scratchpad.
Attributes with_user_scratchpad() {
  Attributes attributes(dnnl_primitive_attr_create);
  check(dnnl_primitive_attr_set_scratchpad_mode(attributes, dnnl_scratchpad_mode_user));
  return attributes;
}

}  // namespace

Call::Stage::Stage(Choice chosen) : choice(std::move(chosen)), primitive(dnnl_primitive_create, choice) {}

const_dnnl_memory_desc_t Call::Stage::layout(int role) const {
  return dnnl_primitive_desc_query_md(choice, dnnl_query_exec_arg_md, role);
}

Call::Call(bool widens) : widens_(widens), attributes_(with_user_scratchpad()) {}

const_dnnl_memory_desc_t Call::add(const Argument& argument, Freedom freedom) {
  const auto& [role, slot, dtype, offset, shaped] = argument;
  const DType computed = widens_ ? widened(dtype) : dtype;
  if (computed != dtype && freedom == Freedom::InPlace) freedom = Freedom::CopiedEachRun;
  bound_.push_back({role, slot, byte_size(dtype, offset), freedom, shaped.layout(dtype),
                    freedom == Freedom::InPlace ? shaped.layout(dtype) : any_layout(computed, shaped.shape)});
  return bound_.back().asked_for;
}

void Call::adopt(Choice choice) {
  const char* name = nullptr;
  check(dnnl_primitive_desc_query(choice, dnnl_query_impl_info_str, 0, static_cast<void*>(&name)));
  name_ = name;
  // Those built on a plain GEMM are slower than ours, and the reference loops far slower.
  if (name_.find("ref") != std::string::npos || name_.starts_with("gemm") ||
      name_.find(":gemm") != std::string::npos) {
    fail<Declined>("oneDNN offers only {}", name_);
  }
  main_ = std::make_shared<const Stage>(std::move(choice));
  reserve_scratchpad(*main_);
  for (Bound& bound : bound_) {
    if (bound.freedom == Freedom::InPlace) continue;
    const_dnnl_memory_desc_t from = bound.in_memory, to = main_->layout(bound.role);
    if (bound.freedom == Freedom::PackedOnce) {
      packing_key_ = format("oneDNN {} to {} at {}", describe(from), describe(to), bound.byte_offset);
    } else if (dnnl_memory_desc_equal(from, to) == 0) {
      bound.copy_offset = std::exchange(copies_bytes_, copies_bytes_ + round_up(bytes_of(to), 256));
      if (bound.slot == Argument::output_slot) std::swap(from, to);
      reserve_scratchpad(bound.reorder.emplace(
          Choice(dnnl_reorder_primitive_desc_create, from, engine(), to, engine(), with_user_scratchpad())));
    }
  }
}

void Call::reserve_scratchpad(const Stage& stage) {
  scratchpad_bytes_ = std::max(scratchpad_bytes_, bytes_of(stage.layout(DNNL_ARG_SCRATCHPAD)));
}

void Call::issue(Queue& /*queue*/, const Arguments& arguments) const {
  auto* const workspace = static_cast<std::byte*>(arguments.workspace);
  const auto scratchpad_of = [&](const Stage& stage) {
    return Operand{DNNL_ARG_SCRATCHPAD, stage.layout(DNNL_ARG_SCRATCHPAD), workspace + copies_bytes_};
  };
  const auto original_of = [&](const Bound& bound) {
    void* buffer = bound.slot == Argument::output_slot ? arguments.outputs[0] : arguments.inputs[bound.slot];
    return static_cast<std::byte*>(buffer) + (bound.freedom == Freedom::PackedOnce ? 0 : bound.byte_offset);
  };
  const auto copy = [&](bool outputs) {
    for (const Bound& bound : bound_) {
      if (!bound.reorder || (bound.slot == Argument::output_slot) != outputs) continue;
      const std::byte *from = original_of(bound), *to = workspace + bound.copy_offset;
      if (outputs) std::swap(from, to);
      const Operand operands[] = {{DNNL_ARG_FROM, bound.reorder->layout(DNNL_ARG_FROM), from},
                                  {DNNL_ARG_TO, bound.reorder->layout(DNNL_ARG_TO), to},
                                  scratchpad_of(*bound.reorder)};
      execute(bound.reorder->primitive, operands);
    }
  };

  std::array<Operand, max_operands> operands{};
  size_t count = 0;
  for (const Bound& bound : bound_) {
    operands[count++] = {bound.role,
                         bound.freedom == Freedom::InPlace ? bound.in_memory : main_->layout(bound.role),
                         bound.reorder ? workspace + bound.copy_offset : original_of(bound)};
  }
  operands[count++] = scratchpad_of(*main_);
  copy(false);
  execute(main_->primitive, std::span(operands).first(count));
  copy(true);
}

std::optional<Packing> Call::packing(int input) const {
  const auto bound = std::ranges::find(bound_, Freedom::PackedOnce, &Bound::freedom);
  if (bound == bound_.end() || bound->slot != input) return std::nullopt;
  const auto from = std::make_shared<Layout>(dnnl_memory_desc_clone, bound->in_memory);
  const auto pack = [from, main = main_, role = bound->role, offset = bound->byte_offset](
                        const Tensor& constant, void* packed) {
    const_dnnl_memory_desc_t to = main->layout(role);
    const Choice reorder(dnnl_reorder_primitive_desc_create, *from, engine(), to, engine(), nullptr);
    const Operand operands[] = {{DNNL_ARG_FROM, *from, constant.data() + offset}, {DNNL_ARG_TO, to, packed}};
    execute(Primitive(dnnl_primitive_create, reorder), operands);
  };
  return Packing{packing_key_, bytes_of(main_->layout(bound->role)), pack};
}

std::string Call::detail() const {
  const auto copies =
      std::ranges::count_if(bound_, [](const Bound& bound) { return bound.reorder.has_value(); });
  return copies == 0 ? name_ : format("{}, {} reordered", name_, copies);
}

}  // namespace ferrule::cpu::onednn
