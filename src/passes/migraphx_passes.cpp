#include "passes/migraphx_passes.hpp"

#include <algorithm>
#include <array>

namespace ferrule {
namespace {

constexpr std::string_view simplify = "the pass simplify does its work";
constexpr std::string_view in_import = "the importer does its work, as `ferrule read` shows";
constexpr std::string_view in_plan = "planning does its work, as `ferrule compile` shows";

constexpr auto counterparts = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"auto_contiguous", in_plan},
    {"dead_code_elimination", simplify},
    {"eliminate_allocation", in_plan},
    {"eliminate_common_subexpression", simplify},
    {"eliminate_concat", in_plan},
    {"eliminate_contiguous", in_plan},
    {"eliminate_data_type", "types change only under the flags for precision, such as --fp16"},
    {"eliminate_dead_code", simplify},
    {"eliminate_identity", simplify},
    {"eliminate_pad", simplify},
    {"fuse_attention", "the pass attention does its work"},
    {"fuse_pointwise", "planning does its work, unless FERRULE_DISABLE_POINTWISE_FUSION is set"},
    {"fuse_reduce", "planning does its work, unless FERRULE_DISABLE_REDUCE_FUSION is set"},
    {"inline_module", in_import},
    {"insert_pad", in_import},
    {"normalize_ops", in_import},
    {"optimize_module", simplify},
    {"promote_literals", in_import},
    {"propagate_constant", simplify},
    {"rewrite_dot", "the pass layout does its work"},
    {"rewrite_gelu", "the pass approximate does its work"},
    {"rewrite_pooling", in_import},
    {"rewrite_quantization", "the pass decompose does its work"},
    {"rewrite_reduce", "the pass decompose does its work"},
    {"rewrite_rnn", in_import},
    {"simplify_algebra", simplify},
    {"simplify_dyn_ops", in_import},
    {"simplify_qdq", "the pass bytes does its work"},
    {"simplify_reshapes", simplify},
});

}  // namespace

std::optional<std::string_view> counterpart_of_pass(std::string_view name) {
  const auto* found = std::ranges::find(counterparts, name, [](const auto& entry) { return entry.first; });
  return found == counterparts.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace ferrule
