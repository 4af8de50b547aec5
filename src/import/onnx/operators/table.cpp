#include "import/onnx/operators/table.hpp"

namespace ferrule::onnx {

const std::map<std::string_view, Importer>& all_importers() {
  static const auto table = [] {
    std::map<std::string_view, Importer> rows;
    for (const auto family :
         {activation_importers,   attention_importers, cast_importers,          control_importers,
          elementwise_importers,  gguf_importers,      indexing_importers,      linear_attention_importers,
          loss_importers,         matmul_importers,    normalization_importers, packing_importers,
          quantization_importers, random_importers,    recurrent_importers,     reduction_importers,
          reshaping_importers,    resize_importers,    roi_importers,           sampling_importers,
          scatter_importers,      selection_importers, sequence_importers,      signal_importers,
          slicing_importers,      source_importers,    unpooling_importers,     window_importers}) {
      for (const auto& row : family()) FERRULE_ASSERT(rows.insert(row).second);
    }
    return rows;
  }();
  return table;
}

}  // namespace ferrule::onnx
