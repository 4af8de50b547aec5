// Small ONNX models, since these tests see only the public interface.
#pragma once

#include <string>
#include <variant>

#include "ferrule/ferrule.hpp"

namespace ferrule::test {

class Graph {
 public:
  using Names = std::vector<std::string>;
  /// A number or a name for each axis.
  using Sizes = std::vector<std::variant<int, std::string>>;
  using Attribute =
      std::variant<int, float, std::string, Shape, std::vector<float>, Names, const Graph*, Tensor>;

  Graph& input(const std::string& name, const Sizes& sizes, ferrule_dtype dtype = FERRULE_F32);
  Graph& constant(const std::string& name, const Tensor& value);
  /// `op` is "Add" or "domain.Name". The node is named after its first output.
  Graph& node(const std::string& op, const Names& inputs, const Names& outputs,
              const std::vector<std::pair<std::string, Attribute>>& attributes = {});
  Graph& output(const std::string& name);

  const std::string& bytes() const { return bytes_; }
  std::string model() const;

 private:
  std::string bytes_;
};

}  // namespace ferrule::test
