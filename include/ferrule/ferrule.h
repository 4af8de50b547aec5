/// Ferrule's C interface. A program written against it keeps working with every later release.
///
/// - A call that can fail returns a status, and on failure allocates no result.
/// - The library keeps no pointer that it is given, unless the call says so.
/// - Any thread may make any call. Threads may share a program or a convolution, and options that none sets.
/// - A struct that you reach only through the library's pointer may gain fields at its end.
/// - The `_free` functions accept NULL.
#ifndef FERRULE_FERRULE_H
#define FERRULE_FERRULE_H

#include <stddef.h>
#include <stdint.h>

#define FERRULE_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

// Errors and the library as a whole

typedef int32_t ferrule_status;
enum {
  FERRULE_OK = 0,
  /// The call, the model, a file or an input is wrong.
  FERRULE_INPUT_ERROR = 1,
  /// A valid call failed: an index out of range, a fault of the device.
  FERRULE_RUN_ERROR = 2,
  /// Of the host or the GPU. Everything still works, and the call may succeed once there is room.
  FERRULE_OUT_OF_MEMORY = 3,
  /// The progress callback asked to stop.
  FERRULE_CANCELLED = 4,
  /// A bug in Ferrule.
  FERRULE_INTERNAL_ERROR = 5
};

/// The cause of this thread's latest failure. Valid until its next one.
FERRULE_API const char* ferrule_last_error(void);
/// Sets that message and returns `status`: `return ferrule_fail(...)` is how your callbacks fail.
FERRULE_API ferrule_status ferrule_fail(ferrule_status status, const char* message);

/// "0.1.0".
FERRULE_API const char* ferrule_version(void);
/// The ONNX operators that can be imported, sorted. NULL past the last.
FERRULE_API const char* ferrule_onnx_operator(size_t index);
/// Frees text or bytes that the library returned through a pointer that is not const.
FERRULE_API void ferrule_free(void* memory);

/// `stage` says what is going on, for people. Return 0 to go on, or else the call ends as FERRULE_CANCELLED.
typedef int (*ferrule_progress_callback)(void* user, const char* stage);
/// From now on, this thread's long calls (compiling, a run with new sizes, a search, a profile, a model's
/// loop) call `callback` now and then, on this thread. NULL removes it.
FERRULE_API void ferrule_set_progress_callback(ferrule_progress_callback callback, void* user);

// Tensors

/// ONNX's numbers. A bool is a byte of 0 or 1. A type of under 8 bits has the low bits of a byte to itself.
typedef int32_t ferrule_dtype;
enum {
  FERRULE_NONE = 0,
  FERRULE_F32 = 1,
  FERRULE_U8 = 2,
  FERRULE_I8 = 3,
  FERRULE_U16 = 4,
  FERRULE_I16 = 5,
  FERRULE_I32 = 6,
  FERRULE_I64 = 7,
  FERRULE_BOOL = 9,
  FERRULE_F16 = 10,
  FERRULE_F64 = 11,
  FERRULE_U32 = 12,
  FERRULE_U64 = 13,
  FERRULE_BF16 = 16,
  FERRULE_F8E4M3FN = 17,
  FERRULE_F8E4M3FNUZ = 18,
  FERRULE_F8E5M2 = 19,
  FERRULE_F8E5M2FNUZ = 20,
  FERRULE_U4 = 21,
  FERRULE_I4 = 22,
  FERRULE_F4E2M1 = 23,
  FERRULE_F8E8M0 = 24,
  FERRULE_U2 = 25,
  FERRULE_I2 = 26,
  FERRULE_F6E2M3 = 27,
  FERRULE_F6E3M2 = 28
};

/// "f32". NULL if it is no type.
FERRULE_API const char* ferrule_dtype_name(ferrule_dtype dtype);
/// The bytes of one element. 0 if it is no type.
FERRULE_API size_t ferrule_dtype_size(ferrule_dtype dtype);

typedef int32_t ferrule_memory;
enum {
  FERRULE_MEMORY_HOST = 0,
  /// In the primary CUDA context, which the CUDA runtime and PyTorch use too.
  FERRULE_MEMORY_GPU = 1,
  /// Page-locked host memory, which the GPU can address too.
  FERRULE_MEMORY_PINNED = 2
};

/// A view of elements. Start from all zeros.
typedef struct ferrule_tensor {
  /// The element whose indices are all 0, aligned to its size.
  void* data;
  ferrule_dtype dtype;
  int32_t rank;
  const int64_t* shape;
  /// In elements, of any sign. NULL for dense row-major.
  const int64_t* strides;
  ferrule_memory memory;
  /// Which GPU. Ferrule uses GPU 0 alone.
  int32_t device;
  /// Not NULL if the library allocated `data` and `shape`. They then last until `ferrule_tensor_free`,
  /// whatever becomes of the program that made them.
  struct ferrule_storage* storage;
} ferrule_tensor;

/// Dense and uninitialised.
FERRULE_API ferrule_status ferrule_tensor_allocate(ferrule_dtype dtype, const int64_t* shape, int32_t rank,
                                                   ferrule_memory memory, ferrule_tensor* tensor);
/// Frees the storage if there is one, and leaves the tensor blank: all zeros but for `memory` and `device`.
FERRULE_API void ferrule_tensor_free(ferrule_tensor* tensor);
/// Between any memories and strides, for equal types and shapes. It follows the work in CUDA's default
/// stream, and is complete on return.
FERRULE_API ferrule_status ferrule_tensor_copy(const ferrule_tensor* to, const ferrule_tensor* from);

/// Waits for all work on the GPU.
FERRULE_API ferrule_status ferrule_gpu_synchronize(void);
/// Makes what `later` is given from now on wait for all that `earlier` has been given. Here and below, a
/// stream is a `cudaStream_t`, and NULL is the default stream.
FERRULE_API ferrule_status ferrule_gpu_order_streams(void* earlier, void* later);

// Options

typedef int32_t ferrule_target;
enum {
  /// The GPU if there is one, else the CPU.
  FERRULE_TARGET_BEST = 0,
  FERRULE_TARGET_CPU = 1,
  FERRULE_TARGET_GPU = 2,
  /// The reference interpreter: slow, plain and precise.
  FERRULE_TARGET_REF = 3
};

/// Opens the target's device and names it: "NVIDIA H100 80GB HBM3 (sm_90)". Fails by saying what is missing.
FERRULE_API ferrule_status ferrule_target_describe(ferrule_target target, char** text);

typedef int32_t ferrule_format;
enum {
  /// Told by the contents.
  FERRULE_FORMAT_ANY = 0,
  FERRULE_FORMAT_ONNX = 1,
  /// A frozen graph.
  FERRULE_FORMAT_TENSORFLOW = 2,
  /// What `ferrule_program_save` writes. It contains executable code.
  FERRULE_FORMAT_SAVED = 3
};

#define FERRULE_UNBOUNDED INT64_MAX

/// The sizes that an axis may have: `min` to `max`, inclusive.
typedef struct ferrule_dim {
  int64_t min, max;
  /// Axes of one name have one size. The library gives a formula, such as "2*batch", or NULL if it is fixed.
  const char* name;
} ferrule_dim;

typedef struct ferrule_options ferrule_options;

FERRULE_API ferrule_status ferrule_options_create(ferrule_options** options);
FERRULE_API void ferrule_options_free(ferrule_options* options);

FERRULE_API ferrule_status ferrule_options_set_format(ferrule_options* options, ferrule_format format);
FERRULE_API ferrule_status ferrule_options_set_target(ferrule_options* options, ferrule_target target);
/// FERRULE_F16 or FERRULE_BF16: the type to which float work is narrowed. FERRULE_NONE keeps the model's.
FERRULE_API ferrule_status ferrule_options_set_precision(ferrule_options* options, ferrule_dtype precision);
/// With a precision, float inputs and outputs take that type too. Off by default.
FERRULE_API ferrule_status ferrule_options_set_narrow_io(ferrule_options* options, int on);
/// Allows TF32 contractions and quicker approximations. On by default.
FERRULE_API ferrule_status ferrule_options_set_fast_math(ferrule_options* options, int on);
/// Times every configuration of each contraction that has not been tuned yet. Off by default.
FERRULE_API ferrule_status ferrule_options_set_exhaustive_tune(ferrule_options* options, int on);
/// For compiling, and for each run on the CPU. 0, the default, means all cores.
FERRULE_API ferrule_status ferrule_options_set_threads(ferrule_options* options, int32_t threads);

/// FERRULE_I8 or FERRULE_F8E4M3FN: the type of both operands of the products and convolutions that have
/// weights. It needs calibration samples; without any it warns, and measures generated data.
FERRULE_API ferrule_status ferrule_options_set_quantization(ferrule_options* options, ferrule_dtype dtype);
/// FERRULE_I4 or FERRULE_I8: the type in which the weights of the other matrix products are kept.
/// `group_size` of them share a scale: a power of two from 16 to 128, or 0 for the default.
FERRULE_API ferrule_status ferrule_options_set_weight_quantization(ferrule_options* options,
                                                                   ferrule_dtype dtype, int64_t group_size);

// Samples show the ranges for a quantisation, and the nodes that a precision must leave in 32 bits.

/// Copies the inputs of one run. They are converted to the model's types, and their shapes may differ from
/// run to run.
FERRULE_API ferrule_status ferrule_options_add_calibration_sample(ferrule_options* options,
                                                                  const char* const* names,
                                                                  const ferrule_tensor* inputs, size_t count);
/// Further samples, read one at a time while compiling: a subfolder for each, with a NAME.npy for each input.
FERRULE_API ferrule_status ferrule_options_set_calibration_folder(ferrule_options* options, const char* path);

typedef int32_t ferrule_calibration_method;
enum {
  /// Every value that was seen.
  FERRULE_CALIBRATION_MAX = 0,
  /// All but one value in 100,000 at each end.
  FERRULE_CALIBRATION_PERCENTILE = 1,
  /// The range with the least squared error.
  FERRULE_CALIBRATION_MSE = 2
};

FERRULE_API ferrule_status ferrule_options_set_calibration_method(ferrule_options* options,
                                                                  ferrule_calibration_method method);

// These three settle the dimensions that a model leaves open, the earlier first. Others stay open.

FERRULE_API ferrule_status ferrule_options_set_input_shape(ferrule_options* options, const char* input,
                                                           const ferrule_dim* dims, int32_t rank);
/// By the model's name for the dimension.
FERRULE_API ferrule_status ferrule_options_set_dim(ferrule_options* options, const char* name, int64_t min,
                                                   int64_t max);
FERRULE_API ferrule_status ferrule_options_set_default_dim(ferrule_options* options, int64_t min,
                                                           int64_t max);

/// Where an ONNX model that is given as bytes keeps its external weights.
FERRULE_API ferrule_status ferrule_options_set_data_folder(ferrule_options* options, const char* path);
/// "node" or "node:1". Without any, a TensorFlow graph's outputs are the nodes that nothing consumes.
FERRULE_API ferrule_status ferrule_options_add_tf_output(ferrule_options* options, const char* name);
/// Whether a TensorFlow node that has no `data_format` is NCHW. Off by default.
FERRULE_API ferrule_status ferrule_options_set_tf_channels_first(ferrule_options* options, int on);
/// Text of your own, which a saved program keeps.
FERRULE_API ferrule_status ferrule_options_set_note(ferrule_options* options, const char* note);

// Programs

typedef struct ferrule_program ferrule_program;

/// Compiles a model, or loads a saved program. `options` may be NULL. A model's files are copied.
/// A saved program, or a file of over 2 GiB, stays mapped: rename another over it, but do not write into it.
FERRULE_API ferrule_status ferrule_compile(const char* path, const ferrule_options* options,
                                           ferrule_program** program);
FERRULE_API ferrule_status ferrule_compile_bytes(const void* bytes, size_t size,
                                                 const ferrule_options* options, ferrule_program** program);
/// Waits for the program's work on the GPU. No other call may be using the program.
FERRULE_API void ferrule_program_free(ferrule_program* program);

/// Replaces the file in one step, or not at all.
FERRULE_API ferrule_status ferrule_program_save(ferrule_program* program, const char* path);
FERRULE_API ferrule_status ferrule_program_save_bytes(ferrule_program* program, void** bytes, size_t* size);

/// An input or an output. It lasts as long as its program.
typedef struct ferrule_port {
  const char* name;
  /// FERRULE_NONE, and a rank of -1, where only a run can tell.
  ferrule_dtype dtype;
  int32_t rank;
  const ferrule_dim* dims;
} ferrule_port;

FERRULE_API size_t ferrule_program_input_count(const ferrule_program* program);
FERRULE_API size_t ferrule_program_output_count(const ferrule_program* program);
/// NULL past the last.
FERRULE_API const ferrule_port* ferrule_program_input(const ferrule_program* program, size_t index);
FERRULE_API const ferrule_port* ferrule_program_output(const ferrule_program* program, size_t index);
/// Never FERRULE_TARGET_BEST.
FERRULE_API ferrule_target ferrule_program_target(const ferrule_program* program);
/// Empty if it has none.
FERRULE_API const char* ferrule_program_note(const ferrule_program* program);
/// The names of the nodes that calibration keeps in 32 bits, sorted. NULL past the last.
FERRULE_API const char* ferrule_program_wide_node(const ferrule_program* program, size_t index);
/// The steps, one on each line, for people: the form may change.
FERRULE_API ferrule_status ferrule_program_describe(ferrule_program* program, char** text);

/// Runs once. Inputs and outputs are in the model's order, and each may be in any memory.
///
/// A blank output (of dtype FERRULE_NONE) is allocated in the `memory` that it names, and is yours to free.
/// Any other is filled, and must have the result's type and shape.
///
/// With a tensor on the GPU, the run follows the work in the default stream. It is complete on return.
FERRULE_API ferrule_status ferrule_run(ferrule_program* program, const ferrule_tensor* inputs,
                                       size_t input_count, ferrule_tensor* outputs, size_t output_count);
/// The same as work in `stream`, waiting only for what the host must read. Tensors on the GPU must last until
/// the stream has got that far. What goes wrong on the device is reported by a later run or wait.
FERRULE_API ferrule_status ferrule_run_async(ferrule_program* program, const ferrule_tensor* inputs,
                                             size_t input_count, ferrule_tensor* outputs, size_t output_count,
                                             void* stream);
/// Waits for the program's asynchronous runs, and reports what went wrong in them.
FERRULE_API ferrule_status ferrule_program_wait(ferrule_program* program);

/// Times whole runs and single steps on these inputs. The result is the JSON of `ferrule perf --report`.
FERRULE_API ferrule_status ferrule_program_profile(ferrule_program* program, const ferrule_tensor* inputs,
                                                   size_t input_count, int64_t iterations, char** json);

// Single convolutions

typedef struct ferrule_conv ferrule_conv;

/// Which of the tensors of `y = conv(x, w)` is computed from the two others. Backwards, y is a gradient, and
/// so is the result.
typedef int32_t ferrule_conv_direction;
enum { FERRULE_CONV_FORWARD = 0, FERRULE_CONV_BACKWARD_DATA = 1, FERRULE_CONV_BACKWARD_WEIGHTS = 2 };

/// The tensors give only types, shapes and strides. Their axes are listed as x[N, C, ...], w[K, C / groups,
/// ...] and y[N, K, ...], whatever their order in memory. `strides` and `dilations` have a number for each
/// spatial axis, and `pads` those before each axis and then those after; NULL means none. Of the options, the
/// target, the threads and fast math count.
FERRULE_API ferrule_status ferrule_conv_create(ferrule_conv_direction direction, const ferrule_tensor* x,
                                               const ferrule_tensor* w, const ferrule_tensor* y,
                                               const int64_t* pads, const int64_t* strides,
                                               const int64_t* dilations, int64_t groups,
                                               const ferrule_options* options, ferrule_conv** conv);
FERRULE_API void ferrule_conv_free(ferrule_conv* conv);

typedef int32_t ferrule_effort;
enum {
  /// Time nothing: ask the tuning databases, and else the cost model.
  FERRULE_EFFORT_IMMEDIATE = 0,
  /// Time each solver in its likeliest configurations, unless a database has the times.
  FERRULE_EFFORT_FIND = 1,
  /// Time all configurations.
  FERRULE_EFFORT_TUNE = 2
};

/// One way to compute a convolution. It lasts as long as that.
typedef struct ferrule_conv_solution {
  /// The solver's name and number, which never change.
  const char* solver;
  int32_t solver_id;
  /// If not, `milliseconds` is an estimate.
  int32_t is_measured;
  double milliseconds;
  int64_t workspace_bytes;
} ferrule_conv_solution;

/// Gives up to `capacity` solutions, the quickest first; there is at least one. It times on memory of its
/// own, and keeps the times in the tuning database.
FERRULE_API ferrule_status ferrule_conv_find(ferrule_conv* conv, ferrule_effort effort,
                                             const ferrule_conv_solution** solutions, size_t capacity,
                                             size_t* count);
/// All pointers are to the target's memory; on a GPU, the run is work in `stream`. The result overlaps
/// nothing else. A NULL `solution` is the best known. With a NULL `workspace` the library provides one.
FERRULE_API ferrule_status ferrule_conv_run(ferrule_conv* conv, const ferrule_conv_solution* solution,
                                            void* x, void* w, void* y, void* workspace,
                                            int64_t workspace_bytes, void* stream);

// Custom operators

typedef struct ferrule_attribute {
  const char* name;
  /// On the host: an i64 or f32 of rank 0 or 1, or a tensor. For strings it has a shape but no type or data.
  ferrule_tensor value;
  /// One for each element if they are strings, else NULL.
  const char* const* strings;
} ferrule_attribute;

/// One node, as an operator's functions see it. It lasts until they return.
typedef struct ferrule_call {
  const char* node_name;
  /// Dense. One that the node leaves out is blank. A shape function gets no data.
  const ferrule_tensor* inputs;
  size_t input_count;
  /// Dense, and overlapping nothing. A shape function gets only the count.
  const ferrule_tensor* outputs;
  size_t output_count;
  size_t attribute_count;
  /// For a GPU function: the stream to which all its work must go.
  void* stream;
} ferrule_call;

/// NULL past the last.
FERRULE_API const ferrule_attribute* ferrule_call_attribute(const ferrule_call* call, size_t index);
/// NULL if the node has none of that name.
FERRULE_API const ferrule_attribute* ferrule_call_find_attribute(const ferrule_call* call, const char* name);
/// A shape function calls this for each output.
FERRULE_API ferrule_status ferrule_call_set_output(const ferrule_call* call, size_t index,
                                                   ferrule_dtype dtype, const int64_t* shape, int32_t rank);

typedef int32_t ferrule_size_op;
enum {
  FERRULE_SIZE_ADD = 0,
  FERRULE_SIZE_SUBTRACT = 1,
  FERRULE_SIZE_MULTIPLY = 2,
  /// Rounds toward minus infinity.
  FERRULE_SIZE_DIVIDE = 3,
  FERRULE_SIZE_MIN = 4,
  FERRULE_SIZE_MAX = 5
};

/// While a model compiles, a size that is still open is a token below this number. A shape function may copy
/// it, or compute with it here. The function is asked again with each set of real sizes, and must agree.
#define FERRULE_OPEN_SIZE_LIMIT (-((int64_t)1 << 60))
FERRULE_API ferrule_status ferrule_call_combine_sizes(const ferrule_call* call, ferrule_size_op op, int64_t a,
                                                      int64_t b, int64_t* result);

/// May be called from any thread, and from several at once.
typedef ferrule_status (*ferrule_operator_function)(void* user, const ferrule_call* call);

enum {
  /// The GPU function only launches work that depends on nothing but the call. So it may be recorded into a
  /// CUDA graph once, and replayed without being called.
  FERRULE_OPERATOR_RECORDABLE = 1
};

/// Gives a meaning to the ONNX nodes of this domain and name, for models that are compiled from now on. One
/// of `on_host` and `on_gpu` may be NULL: a GPU program copies to the host and back for `on_host`.
///
/// Unless registering fails, `release` (or NULL) is called with `user` once the operator has been replaced or
/// unregistered and no program uses it.
FERRULE_API ferrule_status ferrule_register_operator(const char* domain, const char* name,
                                                     ferrule_operator_function shape,
                                                     ferrule_operator_function on_host,
                                                     ferrule_operator_function on_gpu, uint32_t flags,
                                                     void* user, void (*release)(void* user));
FERRULE_API ferrule_status ferrule_unregister_operator(const char* domain, const char* name);

#ifdef __cplusplus
}
#endif

#endif
