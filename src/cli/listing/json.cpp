#include "api/profile_json.hpp"
#include "cli/listing/listing.hpp"

namespace ferrule::cli {
namespace {

/// An array with one item on each line.
std::string items_json(const Listing& listing, const std::string& indent) {
  const auto operand_json = [](ItemResult operand) {
    return format("[{}, {}]", operand.item, operand.result);
  };
  const auto type_json = [](const Type& type) { return json_string(to_string(type)); };
  const auto body_json = [&](const Listing& body) { return items_json(body, indent + "  "); };
  size_t id = 0;
  const auto item_json = [&](const Item& item) {
    return format(
        R"({}  {{"id": {}, "op": {}, "detail": {}, "operands": [{}], "types": [{}], "names": [{}], "bodies": [{}]}})",
        indent, id++, json_string(item.op), json_string(item.detail), join(item.operands, ", ", operand_json),
        join(item.types, ", ", type_json), join(item.names, ", ", json_string),
        join(item.bodies, ", ", body_json));
  };
  return format("[\n{}\n{}]", join(listing.items, ",\n", item_json), indent);
}

}  // namespace

std::string to_json(const Listing& listing) { return format("{{\"nodes\": {}}}\n", items_json(listing, "")); }

}  // namespace ferrule::cli
