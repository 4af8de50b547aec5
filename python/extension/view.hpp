#pragma once

#include <vector>

#include "call.hpp"

namespace ferrule::python {

/// A `ferrule_tensor`, and whatever keeps its memory alive.
struct View {
  View() = default;
  View(const View&) = delete;
  View& operator=(const View&) = delete;
  ~View();

  /// Takes over a tensor's storage, or borrows its data if it has none.
  void assign(const ferrule_tensor& source);

  ferrule_tensor tensor{};
  /// Empty while the library's storage holds the shape.
  std::vector<int64_t> shape_and_strides;
  nb::object owner;
  Py_buffer exporter{};
  bool is_read_only = false;
};

nb::object make_view(const ferrule_tensor& tensor);

}  // namespace ferrule::python
