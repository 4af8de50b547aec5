// The field numbers are those of onnx.proto.
#include "cli/builtin_model.hpp"

#include "api/saved/message.hpp"

namespace ferrule::cli {
namespace {

using Message = saved::MessageWriter;

Message matrix(std::string_view name, int64_t rows, int64_t columns) {
  constexpr int64_t float_code = 1;
  const Message shape =
      Message().message(1, Message().number(1, rows)).message(1, Message().number(1, columns));
  const Message tensor = Message().number(1, float_code).message(2, shape);
  return Message().text(1, name).message(2, Message().message(1, tensor));
}

}  // namespace

std::string builtin_model() {
  constexpr int64_t ir_version = 8, opset = 17;
  const Message node = Message().text(1, "a").text(1, "b").text(2, "product").text(4, "MatMul");
  const Message graph = Message()
                            .message(1, node)
                            .message(11, matrix("a", 4, 5))
                            .message(11, matrix("b", 5, 3))
                            .message(12, matrix("product", 4, 3));
  return Message().number(1, ir_version).message(7, graph).message(8, Message().number(2, opset)).bytes();
}

}  // namespace ferrule::cli
