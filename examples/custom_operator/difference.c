// A custom operator in C: y[i] = x[i + lag] - x[i]. Usage: difference examples/custom_operator/changes.onnx
//
// The model, in ONNX's text syntax:
//
//   changes (float[days] prices) => (float[?] moves) {
//     steps = example.Difference<lag = 2>(prices)
//     moves = Abs(steps)
//   }
#include <ferrule/ferrule.h>
#include <stdio.h>
#include <stdlib.h>

static int64_t lag_of(const ferrule_call* call) {
  const ferrule_attribute* lag = ferrule_call_find_attribute(call, "lag");
  if (lag == NULL) return 1;
  return lag->value.dtype == FERRULE_I64 && lag->value.rank == 0 ? *(const int64_t*)lag->value.data : -1;
}

static ferrule_status shape(void* user, const ferrule_call* call) {
  (void)user;
  if (call->input_count != 1 || call->inputs[0].dtype != FERRULE_F32 || call->inputs[0].rank != 1)
    return ferrule_fail(FERRULE_INPUT_ERROR, "it takes one vector of f32");
  if (lag_of(call) < 0) return ferrule_fail(FERRULE_INPUT_ERROR, "lag must be a whole number, 0 or more");

  // The input's length may be open, so Ferrule does the arithmetic.
  int64_t length = 0;
  const ferrule_status status = ferrule_call_combine_sizes(call, FERRULE_SIZE_SUBTRACT,
                                                           call->inputs[0].shape[0], lag_of(call), &length);
  return status != FERRULE_OK ? status : ferrule_call_set_output(call, 0, FERRULE_F32, &length, 1);
}

static ferrule_status compute(void* user, const ferrule_call* call) {
  (void)user;
  const float* x = call->inputs[0].data;
  float* y = call->outputs[0].data;
  const int64_t lag = lag_of(call);
  for (int64_t i = 0; i < call->outputs[0].shape[0]; ++i) y[i] = x[i + lag] - x[i];
  return FERRULE_OK;
}

static void check(ferrule_status status) {
  if (status == FERRULE_OK) return;
  (void)fprintf(stderr, "error: %s\n", ferrule_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) check(ferrule_fail(FERRULE_INPUT_ERROR, "usage: difference MODEL"));
  check(ferrule_register_operator("example", "Difference", shape, compute, NULL, 0, NULL, NULL));
  ferrule_program* program = NULL;
  check(ferrule_compile(argv[1], NULL, &program));

  float prices[] = {10, 12, 11, 15, 7, 8};
  const int64_t days = sizeof prices / sizeof prices[0];
  const ferrule_tensor input = {.data = prices, .dtype = FERRULE_F32, .rank = 1, .shape = &days};
  ferrule_tensor moves = {0};
  check(ferrule_run(program, &input, 1, &moves, 1));
  for (int64_t i = 0; i < moves.shape[0]; ++i) printf("%g\n", ((const float*)moves.data)[i]);

  ferrule_tensor_free(&moves);
  ferrule_program_free(program);
  return 0;
}
