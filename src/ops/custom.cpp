#include "ops/custom.hpp"

#include <map>
#include <mutex>

namespace ferrule {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<const CustomOperator>> operators;
};

Registry& registry() {
  // Never destroyed: at exit, the code that registered an operator may be gone already.
  static auto& instance = *new Registry;
  return instance;
}

}  // namespace

bool register_operator(const std::string& domain, const std::string& name,
                       std::shared_ptr<const CustomOperator> definition) {
  // The earlier one dies as `definition`, outside the lock, since that runs the user's code.
  const std::lock_guard lock(registry().mutex);
  registry().operators[{domain, name}].swap(definition);
  return definition != nullptr;
}

std::shared_ptr<const CustomOperator> find_operator(std::string_view domain, std::string_view name) {
  const std::lock_guard lock(registry().mutex);
  const auto& operators = registry().operators;
  const auto found = operators.find({std::string(domain), std::string(name)});
  return found == operators.end() ? nullptr : found->second;
}

constinit const OpKind Custom::kind = {
    .name = "custom",
    .visit =
        [](const Op* from, Fields& fields) {
          Custom attributes = *from->as<Custom>();
          attributes.fields(fields);
          return Op(std::move(attributes));
        },
    .infer = [](const Op& op, const Types& /*inputs*/) { return op.as<Custom>()->results; },
};

}  // namespace ferrule
