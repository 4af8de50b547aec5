// Tensors in and out, through the buffer protocol and DLPack.
#include "view.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <span>

#include "module.hpp"

namespace ferrule::python {
namespace {

using Sizes = std::vector<int64_t>;
static_assert(std::is_same_v<int64_t, Py_ssize_t>);

struct Spelling {
  ferrule_dtype dtype;
  /// Of the buffer protocol. Null if it has none.
  const char* format;
  uint8_t dlpack_code;
};

constexpr Spelling spellings[] = {
    {FERRULE_I8, "b", 0},          {FERRULE_I16, "h", 0},
    {FERRULE_I32, "i", 0},         {FERRULE_I64, "l", 0},
    {FERRULE_U8, "B", 1},          {FERRULE_U16, "H", 1},
    {FERRULE_U32, "I", 1},         {FERRULE_U64, "L", 1},
    {FERRULE_F16, "e", 2},         {FERRULE_F32, "f", 2},
    {FERRULE_F64, "d", 2},         {FERRULE_BF16, nullptr, 4},
    {FERRULE_BOOL, "?", 6},        {FERRULE_F8E4M3FN, nullptr, 10},
    {FERRULE_F8E5M2, nullptr, 12}, {FERRULE_F8E4M3FNUZ, nullptr, 11},
    {FERRULE_F8E8M0, nullptr, 14}, {FERRULE_F8E5M2FNUZ, nullptr, 13},
};

nb::dlpack::dtype dlpack_type(const Spelling& spelling) {
  return {spelling.dlpack_code, static_cast<uint8_t>(8 * ferrule_dtype_size(spelling.dtype)), 1};
}

template <class Matches>
const Spelling* find_spelling(Matches matches) {
  const Spelling* found = std::find_if(std::begin(spellings), std::end(spellings), matches);
  return found != std::end(spellings) ? found : nullptr;
}

const Spelling* spelling_of(const View& view) {
  return find_spelling([&](const Spelling& spelling) { return spelling.dtype == view.tensor.dtype; });
}

std::span<const int64_t> shape_of(const View& view) {
  return {view.tensor.shape, static_cast<size_t>(view.tensor.rank)};
}

Sizes strides_of(const View& view) {
  const ferrule_tensor& tensor = view.tensor;
  if (tensor.strides != nullptr) return {tensor.strides, tensor.strides + tensor.rank};
  Sizes strides(tensor.rank, 1);
  for (int axis = tensor.rank - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * tensor.shape[axis];
  return strides;
}

void init_at_address(View* self, uintptr_t address, ferrule_dtype dtype, const Sizes& shape,
                     const Sizes& strides, ferrule_memory memory, nb::object owner, bool is_read_only) {
  if (shape.size() != strides.size()) throw nb::value_error("each axis needs one stride");
  new (self) View;
  self->assign({reinterpret_cast<void*>(address), dtype, static_cast<int32_t>(shape.size()), shape.data(),
                strides.data(), memory});
  self->owner = std::move(owner);
  self->is_read_only = is_read_only;
}

nb::object allocate(ferrule_dtype dtype, const Sizes& shape, ferrule_memory memory) {
  ferrule_tensor tensor{};
  call(ferrule_tensor_allocate, dtype, shape.data(), static_cast<int32_t>(shape.size()), memory, &tensor);
  return make_view(tensor);
}

/// None if a stride is no whole number of elements.
nb::object from_buffer(nb::handle exporter, ferrule_dtype dtype) {
  nb::object result = make_view({});
  View& view = *nb::inst_ptr<View>(result);
  Py_buffer& buffer = view.exporter;
  if (PyObject_GetBuffer(exporter.ptr(), &buffer, PyBUF_STRIDES) != 0) throw nb::python_error();
  if (static_cast<size_t>(buffer.itemsize) != ferrule_dtype_size(dtype)) {
    throw nb::value_error("the elements have another type's size");
  }
  view.is_read_only = buffer.readonly != 0;
  view.assign({buffer.buf, dtype, buffer.ndim, buffer.shape, buffer.strides});
  for (int64_t& stride : std::span(view.shape_and_strides).subspan(buffer.ndim)) {
    if (stride % buffer.itemsize != 0) return nb::none();
    stride /= buffer.itemsize;
  }
  return result;
}

template <class Array>
nb::object from_dlpack(const Array& array) {
  const Spelling* spelling =
      find_spelling([&](const Spelling& spelling) { return dlpack_type(spelling) == array.dtype(); });
  if (spelling == nullptr) throw nb::value_error("Ferrule has no such type of element");
  const bool is_on_gpu = array.device_type() == nb::device::cuda::value ||
                         array.device_type() == nb::device::cuda_managed::value;
  nb::object result =
      make_view({const_cast<void*>(static_cast<const void*>(array.data())), spelling->dtype,
                 static_cast<int32_t>(array.ndim()), array.shape_ptr(), array.stride_ptr(),
                 is_on_gpu ? FERRULE_MEMORY_GPU : FERRULE_MEMORY_HOST, is_on_gpu ? array.device_id() : 0});
  View& view = *nb::inst_ptr<View>(result);
  view.owner = nb::capsule(new Array(array), [](void* kept) noexcept { delete static_cast<Array*>(kept); });
  view.is_read_only = Array::ReadOnly;
  return result;
}

nb::ndarray<nb::array_api> to_dlpack(const View& view) {
  const Spelling* spelling = spelling_of(view);
  if (spelling == nullptr) throw nb::buffer_error("DLPack packs types of under 8 bits, and Ferrule does not");
  const std::vector<size_t> shape(shape_of(view).begin(), shape_of(view).end());
  const int device =
      view.tensor.memory == FERRULE_MEMORY_GPU ? nb::device::cuda::value : nb::device::cpu::value;
  return {view.tensor.data,    shape.size(),           shape.data(), nb::find(view),
          view.tensor.strides, dlpack_type(*spelling), device,       view.tensor.device};
}

int get_buffer(PyObject* self, Py_buffer* buffer, int flags) {
  const auto wants = [&](int flag) { return (flags & flag) == flag; };
  const auto refuse = [&](const char* reason) {
    PyErr_SetString(PyExc_BufferError, reason);
    buffer->obj = nullptr;
    return -1;
  };
  const View& view = *nb::inst_ptr<View>(self);
  const Spelling* spelling = spelling_of(view);
  const char* format = spelling != nullptr ? spelling->format : nullptr;
  if (view.tensor.memory == FERRULE_MEMORY_GPU) return refuse("the tensor is on the GPU");
  if (wants(PyBUF_FORMAT) && format == nullptr) return refuse("the buffer protocol lacks the tensor's type");
  if (wants(PyBUF_WRITABLE) && view.is_read_only) return refuse("the tensor is read-only");

  const auto size = static_cast<Py_ssize_t>(ferrule_dtype_size(view.tensor.dtype));
  Sizes strides = strides_of(view);
  for (int64_t& stride : strides) stride *= size;
  *buffer = {.buf = view.tensor.data,
             .len = size,
             .itemsize = size,
             .readonly = view.is_read_only,
             .ndim = view.tensor.rank,
             .format = wants(PyBUF_FORMAT) ? const_cast<char*>(format) : nullptr,
             .shape = const_cast<Py_ssize_t*>(view.tensor.shape),
             .strides = strides.data()};
  for (const int64_t length : shape_of(view)) buffer->len *= length;
  const char order = wants(PyBUF_F_CONTIGUOUS)                            ? 'F'
                     : wants(PyBUF_ANY_CONTIGUOUS)                        ? 'A'
                     : wants(PyBUF_C_CONTIGUOUS) || !wants(PyBUF_STRIDES) ? 'C'
                                                                          : 0;
  if (order != 0 && PyBuffer_IsContiguous(buffer, order) == 0) return refuse("the tensor is not contiguous");
  if (!wants(PyBUF_STRIDES)) buffer->strides = nullptr;
  if (!wants(PyBUF_ND)) buffer->shape = nullptr, buffer->ndim = 1;
  buffer->internal = new Sizes(std::move(strides));
  buffer->obj = Py_NewRef(self);
  return 0;
}

void release_buffer(PyObject* /*self*/, Py_buffer* buffer) { delete static_cast<Sizes*>(buffer->internal); }

}  // namespace

View::~View() {
  PyBuffer_Release(&exporter);
  if (tensor.storage == nullptr || tensor.memory == FERRULE_MEMORY_HOST) {
    ferrule_tensor_free(&tensor);
    return;
  }
  // This may wait for the GPU.
  Call scope;
  ferrule_tensor_free(&tensor);
  scope.finish(FERRULE_OK);
}

void View::assign(const ferrule_tensor& source) {
  tensor = source;
  if (source.storage != nullptr || source.rank == 0) return;
  shape_and_strides.reserve(2 * source.rank);
  shape_and_strides.assign(source.shape, source.shape + source.rank);
  tensor.shape = shape_and_strides.data();
  if (source.strides == nullptr) return;
  shape_and_strides.insert(shape_and_strides.end(), source.strides, source.strides + source.rank);
  tensor.strides = tensor.shape + source.rank;
}

nb::object make_view(const ferrule_tensor& tensor) {
  nb::object result = nb::inst_alloc(nb::type<View>());
  View* view = new (nb::inst_ptr<View>(result)) View;
  nb::inst_mark_ready(result);
  view->assign(tensor);
  return result;
}

void bind_view(nb::module_& module) {
  static const PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
                                      {Py_bf_releasebuffer, reinterpret_cast<void*>(release_buffer)},
                                      {}};
  nb::class_<View>(module, "View", nb::type_slots(slots))
      .def("__init__", init_at_address, nb::arg("address"), nb::arg("dtype"), nb::arg("shape"),
           nb::arg("strides"), nb::arg("memory"), nb::arg("owner").none(), nb::arg("is_read_only"))
      .def_prop_ro("address", [](const View& view) { return reinterpret_cast<uintptr_t>(view.tensor.data); })
      .def_prop_ro("code", [](const View& view) { return view.tensor.dtype; })
      .def_prop_ro("sizes",
                   [](const View& view) { return Sizes(shape_of(view).begin(), shape_of(view).end()); })
      .def_prop_ro("strides", strides_of)
      .def_prop_ro("memory", [](const View& view) { return view.tensor.memory; })
      .def_ro("is_read_only", &View::is_read_only);
  module.def("allocate", allocate);
  module.def("copy",
             [](const View& to, const View& from) { call(ferrule_tensor_copy, &to.tensor, &from.tensor); });
  module.def("from_buffer", from_buffer);
  module.def("from_dlpack", from_dlpack<nb::ndarray<nb::ro>>);
  module.def("from_writable_dlpack", from_dlpack<nb::ndarray<>>);
  module.def("to_dlpack", to_dlpack);
}

}  // namespace ferrule::python
