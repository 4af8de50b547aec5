// The importers of the standard operators. Each file beside this one holds a family, and ends with its rows.
#pragma once

#include "import/onnx/call.hpp"

namespace ferrule::onnx {

using Importer = Results (*)(Builder& b, const Call& call);
using Importers = std::vector<std::pair<std::string_view, Importer>>;

Importers activation_importers();
Importers attention_importers();
Importers cast_importers();
Importers control_importers();
Importers elementwise_importers();
Importers gguf_importers();
Importers indexing_importers();
Importers linear_attention_importers();
Importers loss_importers();
Importers matmul_importers();
Importers normalization_importers();
Importers packing_importers();
Importers quantization_importers();
Importers random_importers();
Importers recurrent_importers();
Importers reduction_importers();
Importers reshaping_importers();
Importers resize_importers();
Importers roi_importers();
Importers sampling_importers();
Importers scatter_importers();
Importers selection_importers();
Importers sequence_importers();
Importers signal_importers();
Importers slicing_importers();
Importers source_importers();
Importers unpooling_importers();
Importers window_importers();

const std::map<std::string_view, Importer>& all_importers();

}  // namespace ferrule::onnx
