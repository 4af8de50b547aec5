#include <array>

#include "base/printable.hpp"
#include "cli/listing/listing.hpp"

namespace ferrule::cli {
namespace {

/// Graphviz neither wraps a line nor reads a text of many kilobytes.
constexpr size_t widest_line = 100, most_names = 6, most_types = 4;

/// By `Item::Kind`.
constexpr std::array looks = {
    R"(shape=oval, fillcolor="#d9f0e0")",
    R"(fillcolor="#f4f4f4", color="#bbbbbb", fontcolor="#555555", fontsize=9)",
    R"(fillcolor="#e3edfb")",
    R"(shape=oval, fillcolor="#fde9d2")",
};

/// In a label, a backslash starts a reference such as \N, and an ampersand an entity.
std::string label_line(std::string_view text) {
  std::string line;
  for (const char letter : shortened(text, widest_line)) {
    if (letter == '"' || letter == '\\') line += '\\';
    line += letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return line;
}

std::string label_of(const Item& item, bool brief) {
  const bool is_port = item.kind == Item::Kind::Input || item.kind == Item::Kind::Output;
  std::vector<std::string> lines = {is_port ? item.names[0] : item.op};
  const auto add_few = [&](const auto& all, size_t most, const auto& show) {
    for (size_t i = 0; i < std::min(all.size(), most); ++i) lines.push_back(show(all[i]));
    if (all.size() > most) lines.push_back(format("and {} more", all.size() - most));
  };
  if (!brief) {
    if (!item.detail.empty()) lines.push_back(item.detail);
    add_few(item.types, most_types, [](const Type& type) { return to_string(type); });
    if (!is_port) add_few(item.names, most_names, [](const std::string& name) { return name; });
  }
  return join(lines, "\\n", label_line);
}

/// Nodes are named by their places alone, so that no name of the user's is an identifier.
std::string statements(const Listing& listing, const std::string& prefix, const std::string& indent,
                       bool brief) {
  std::string text;
  for (size_t i = 0; i < listing.items.size(); ++i) {
    const Item& item = listing.items[i];
    text += format("{}{}{} [label=\"{}\", {}];\n", indent, prefix, i, label_of(item, brief),
                   looks.at(static_cast<size_t>(item.kind)));
    for (const auto [source, result] : item.operands) {
      const bool has_several = listing.items[source].types.size() > 1;
      text += format("{0}{1}{2} -> {1}{3}{4};\n", indent, prefix, source, i,
                     has_several ? format(" [taillabel={}]", result) : "");
    }
    for (size_t body = 0; body < item.bodies.size(); ++body) {
      const std::string inner = format("{}{}_{}_", prefix, i, body);
      const char* role = item.bodies.size() == 1 ? "body" : body == 0 ? "then" : "else";
      text += format("{0}subgraph cluster_{1} {{\n{0}  label={2}; style=dashed;\n{3}{0}}}\n", indent, inner,
                     role, statements(item.bodies[body], inner, indent + "  ", brief));
      if (item.bodies[body].items.empty()) continue;
      text += format("{0}{1}{2} -> {3}{4} [ltail=cluster_{1}, style=dashed];\n", indent, inner,
                     item.bodies[body].items.size() - 1, prefix, i);
    }
  }
  return text;
}

}  // namespace

std::string to_dot(const Listing& listing, bool brief) {
  return format(
      "digraph model {{\n"
      "  compound=true; fontname=Helvetica; ranksep=0.3;\n"
      "  node [shape=box, style=\"rounded,filled\", color=\"#556070\", fontname=Helvetica, fontsize=11, "
      "height=0.3];\n"
      "  edge [color=\"#556070\", arrowsize=0.7, fontname=Helvetica, fontsize=9];\n"
      "{}}}\n",
      statements(listing, "n", "  ", brief));
}

}  // namespace ferrule::cli
