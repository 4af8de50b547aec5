// The C side of python_call.py: the same runs, with outputs that the library allocates.
#include <ferrule/ferrule.h>

/// Every input is `data`, a list of `length` floats.
ferrule_status run_repeatedly(ferrule_program* program, float* data, int64_t length, int64_t runs) {
  const size_t input_count = ferrule_program_input_count(program);
  ferrule_tensor inputs[input_count];
  for (size_t index = 0; index < input_count; ++index) {
    inputs[index] = (ferrule_tensor){.data = data, .dtype = FERRULE_F32, .rank = 1, .shape = &length};
  }
  for (int64_t run = 0; run < runs; ++run) {
    ferrule_tensor output = {0};
    const ferrule_status status = ferrule_run(program, inputs, input_count, &output, 1);
    if (status != FERRULE_OK) return status;
    ferrule_tensor_free(&output);
  }
  return FERRULE_OK;
}
