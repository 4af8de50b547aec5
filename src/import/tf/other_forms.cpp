#include "import/tf/other_forms.hpp"

#include <algorithm>

#include "base/scanner.hpp"

namespace ferrule::tf {
namespace {

/// The first tokens of protobuf's text format, after any comments.
Scanner after_comments(std::string_view text) {
  while (text.starts_with('#')) text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1);
  return Scanner(text);
}

bool is_saved_model(std::string_view bytes) {
  // Schema version 1, then the first MetaGraphDef. No ONNX model that names its opsets has IR version 1.
  return bytes.starts_with("\x08\x01\x12") || after_comments(bytes).take("saved_model_schema_version");
}

bool is_text_graph(std::string_view bytes) {
  Scanner scanner = after_comments(bytes);
  return scanner.take("node") && (scanner.take("{") || scanner.take(":"));
}

}  // namespace

std::string explain_saved_model() {
  return "this is a SavedModel, not a frozen graph; freeze it with: python -c '"
         "import sys, tensorflow as tf; "
         "from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2; "
         "model = tf.saved_model.load(sys.argv[1]); "
         "frozen = convert_variables_to_constants_v2(model.signatures[\"serving_default\"]); "
         "tf.io.write_graph(frozen.graph, \".\", \"frozen.pb\", as_text=False)' FOLDER";
}

std::string explain_other_form(std::string_view bytes) {
  if (is_saved_model(bytes)) return explain_saved_model();
  if (!is_text_graph(bytes)) return {};
  return "this graph is in text form; convert it with: python -c '"
         "import sys, tensorflow as tf; from google.protobuf import text_format; "
         "graph = text_format.Parse(open(sys.argv[1]).read(), tf.compat.v1.GraphDef()); "
         "tf.io.write_graph(graph, \".\", \"frozen.pb\", as_text=False)' FILE.pbtxt";
}

}  // namespace ferrule::tf
